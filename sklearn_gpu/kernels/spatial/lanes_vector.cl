// A CPU measures eight rows or boxes at once.

#define LANES 8
#define ALIGNED __attribute__((aligned(64)))  // Or reading a vector back soon is slow.
typedef double8 real;
#define load_reals(values) convert_double8(vload8(0, values))
#define store_reals(reals, values) vstore8(reals, 0, values)

// A bit for each of the keys that is at most the limit.
ALWAYS_INLINE uint keys_at_most(const double* keys, int n_keys, double limit) {
    long4 bits = 0;
#pragma unroll
    for (int i = 0; i < n_keys; i += 4)
        bits |= (vload4(0, keys + i) <= limit) & ((long4)(1, 2, 4, 8) << i);
    const long2 halves = bits.lo | bits.hi;
    return halves.lo | halves.hi;
}

ALWAYS_INLINE double least_bound(const double* bounds) {
    double4 four = vload4(0, bounds);
#pragma unroll
    for (int i = 4; i < FAN; i += 4) four = LESSER(four, vload4(0, bounds + i));
    const double2 two = LESSER(four.lo, four.hi);
    return LESSER(two.lo, two.hi);
}

// By whole vectors, since a vector that is read just after a part was written stalls the CPU.
ALWAYS_INLINE void strike_out(double* bounds, int child) {
#pragma unroll
    for (int i = 0; i < FAN; i += 4) {
        const long4 is_child = (long4)(i, i + 1, i + 2, i + 3) == child;
        vstore4(is_child ? (double4)INFINITY : vload4(0, bounds + i), 0, bounds + i);
    }
}
