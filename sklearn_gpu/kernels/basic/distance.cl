// The squared distance that defines every answer, with the same bits on every device.
//
// Differences and squares are float64, and each is rounded: nothing is fused. Feature j of the
// whole groups of eight goes to running sum j % 8. The sums combine pairwise, and then the leftover
// features are added in order.
//   x_t, y_t  float, double, or a narrow type whose values float holds

#define COMBINE_SUMS(s0, s1, s2, s3, s4, s5, s6, s7) \
    (((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7)))
#define COMBINE_ARRAY(s) COMBINE_SUMS(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7])

// Intel's loop vectoriser reorders the running sums of a long loop, and crashes on some.
#ifdef __clang__
#define IN_ORDER _Pragma("clang loop vectorize(disable)")
#else
#define IN_ORDER
#endif

ALWAYS_INLINE double squared_gap(double x, double y) { return (x - y) * (x - y); }

ALWAYS_INLINE double squared_distance(global const x_t* x, global const y_t* y, int n_features) {
    int j = 0;
    double total = 0;
    if (n_features >= 8) {
#if GROUP == 1
        double8 s = 0;
        for (; j + 8 <= n_features; j += 8) {
            const double8 gaps = READ_DOUBLES(x, j) - READ_DOUBLES(y, j);
            s += gaps * gaps;
        }
        total = COMBINE_SUMS(s.s0, s.s1, s.s2, s.s3, s.s4, s.s5, s.s6, s.s7);
#else
        double s[8] = {0};
        IN_ORDER for (; j + 8 <= n_features; j += 8)
#pragma unroll
            for (int lane = 0; lane < 8; lane++) s[lane] +=
            squared_gap(READ_VALUE(x, j + lane), READ_VALUE(y, j + lane));
        total = COMBINE_ARRAY(s);
#endif
    }
    for (; j < n_features; j++) total += squared_gap(READ_VALUE(x, j), READ_VALUE(y, j));
    return total;
}
