// The rough distance: the squares of direct differences, added in the rows' own precision.

// Float64 puts a pair whose rough distance exceeds this beyond `key`: see docs/exactness.md.
ALWAYS_INLINE double rough_limit(double key, int n_features, bool is_float32) {
    const double least = is_float32 ? 0x1p-126 : 0x1p-1022;
    const double epsilon = is_float32 ? 0x1p-23 : 0x1p-52;
    return (key + least * n_features) / (1 - (n_features + 16) * epsilon);
}

ALWAYS_INLINE float rough_distance(global const float* x, global const float* y, int n_features) {
    float16 first = 0, second = 0;
    long j = 0;
    for (; j + 32 <= n_features; j += 32) {
        const float16 low = vload16(0, x + j) - vload16(0, y + j),
                      high = vload16(1, x + j) - vload16(1, y + j);
        first = fma(low, low, first);
        second = fma(high, high, second);
    }
    float8 eight = (first + second).lo + (first + second).hi;
    // Leaving the last few features out only lowers it.
    for (; j + 8 <= n_features; j += 8) {
        const float8 gaps = vload8(0, x + j) - vload8(0, y + j);
        eight = fma(gaps, gaps, eight);
    }
    const float4 four = eight.lo + eight.hi;
    return (four.x + four.z) + (four.y + four.w);
}
