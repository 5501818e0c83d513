// Casts as NumPy does, but a float beyond an integer's range goes to its nearest end, and NaN to 0.
//   x_t, result_t
//   FROM_HALF, TO_HALF, TO_BOOL
//   LEAST, GREATEST  the range of the result, if the cast is from a float to an integer

#if FROM_HALF
typedef float number_t;
#else
typedef x_t number_t;
#endif

kernel void convert_all(global const x_t* source, long size, global result_t* target) {
    FOR_EACH(i, size) {
        const number_t value = READ_VALUE(source, i);
#if TO_HALF
        vstore_half(value * 1.0f, i, target);  // Integers become floats, and doubles round once.
#elif TO_BOOL
        target[i] = value != 0;
#elif defined(GREATEST)
        target[i] = value != value                ? 0
                    : value >= (number_t)GREATEST ? GREATEST
                    : value <= (number_t)LEAST    ? LEAST
                                                  : (result_t)value;
#else
        target[i] = (result_t)value;
#endif
    }
}
