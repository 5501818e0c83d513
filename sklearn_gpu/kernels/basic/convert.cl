// Casts as NumPy does, but a float beyond an integer's range goes to its nearest end, and NaN to 0.
//   value_t, result_t
//   SATURATES  whether the cast is from a float to an integer

ALWAYS_INLINE result_t converted(value_t value) {
#if SATURATES
    const result_t greatest = sizeof(result_t) == 4 ? (result_t)INT_MAX : (result_t)LONG_MAX;
    if (value != value) return 0;
    if (value >= (value_t)greatest) return greatest;
    if (value <= (value_t)(-greatest - 1)) return -greatest - 1;
#endif
    return (result_t)value;
}

kernel void convert_all(global const value_t* source, long size, global result_t* target) {
    FOR_EACH(i, size) target[i] = converted(source[i]);
}
