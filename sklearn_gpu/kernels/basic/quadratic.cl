// Rows times a matrix, and Mahalanobis distances. The matrix's rows are padded to whole eights.

#define PADDED(n_features) (((n_features) + 7) & ~7)

// Adds `value` times eight entries to `sums`, with a rounding for each product and each sum.
#if GROUP == 1
#define ADD_MULTIPLE(sums, value, entries) \
    vstore8(vload8(0, sums) + (value) * vload8(0, entries), 0, sums)
#else
#define ADD_MULTIPLE(sums, value, entries) \
    UNROLLED(lane, 8) (sums)[lane] += (value) * (entries)[lane]
#endif

// With the gaps g = x - y, it adds t[i] * g[i] in order, where t[i] adds g[j] * matrix[j][i] in
// order. Rounding may take that below 0, and overflow to NaN or either infinity.
ALWAYS_INLINE double mahalanobis(global const x_t* x, global const y_t* y, int n_features,
                                 global const double* matrix) {
#define GAP(j) ((double)READ_VALUE(x, j) - READ_VALUE(y, j))
    double total = 0, zero_or_nan = 0;
    IN_ORDER for (int first = 0; first < n_features; first += 8) {
        double sums[8] = {0};
        int j = 0;
#if GROUP == 1
        IN_ORDER for (; j + 8 <= n_features; j += 8) {
            const double8 gaps = READ_DOUBLES(x, j) - READ_DOUBLES(y, j);
            UNROLLED(i, 8)
                ADD_MULTIPLE(sums, gaps[i], matrix + (long)(j + i) * PADDED(n_features) + first);
        }
#endif
        IN_ORDER for (; j < n_features; j++) {
            const double gap = GAP(j);
            ADD_MULTIPLE(sums, gap, matrix + (long)j * PADDED(n_features) + first);
        }
        UNROLLED(i, 8) {
            if (first + i >= n_features) continue;
            total += sums[i] * GAP(first + i);
            zero_or_nan += GAP(first + i) - GAP(first + i);
        }
    }
#undef GAP
    if (!(fabs(total) < (double)INFINITY)) return (double)INFINITY + zero_or_nan;
    return total > 0 ? sqrt(total) : 0.0;
}
