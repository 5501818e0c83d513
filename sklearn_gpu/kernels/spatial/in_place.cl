// The keys of a leaf's rows, read where they lie.

#if LANES == 1
ALWAYS_INLINE void measure_rows(const double* point, int n_features, global const y_t** rows,
                                double* keys) {
    double sums[8];
    const int n_grouped = n_features & ~7;
    UNROLLED(i, 8) sums[i] = 0;
    ROLLED_IN_ORDER for (int j = 0; j < n_grouped; j += 8) {
        UNROLLED(i, 8)
            sums[i] = fold(sums[i], term(point[j + i], READ_VALUE(rows[0], j + i), 1, 0));
    }
    double total = FOLD_ARRAY(sums);
    ROLLED_IN_ORDER for (int j = n_grouped; j < n_features; j++) {
        total = fold(total, term(point[j], READ_VALUE(rows[0], j), 1, 0));
    }
    *keys = total;
}
#else
// Folds neighbouring lanes: those of `a` into the low half, and those of `b` into the high one.
ALWAYS_INLINE real fold_pairs(real a, real b) {
    return fold((real)(a.even, b.even), (real)(a.odd, b.odd));
}

// A vector first holds one row's running sums, and after three folds the totals of all eight.
ALWAYS_INLINE void measure_rows(const double* point, int n_features, global const y_t** rows,
                                double* keys) {
    real s[8];
    const int n_grouped = n_features & ~7;
    UNROLLED(i, 8) s[i] = 0;
    ROLLED_IN_ORDER for (int j = 0; j < n_grouped; j += 8) {
        UNROLLED(i, 8)
            s[i] = fold(s[i], term(vload8(0, point + j), READ_DOUBLES(rows[i], j), 1, 0));
    }
    real total = fold_pairs(fold_pairs(fold_pairs(s[0], s[1]), fold_pairs(s[2], s[3])),
                            fold_pairs(fold_pairs(s[4], s[5]), fold_pairs(s[6], s[7])));
    ROLLED_IN_ORDER for (int j = n_grouped; j < n_features; j++) {
        wide_t column[8];
        UNROLLED(i, 8) column[i] = READ_VALUE(rows[i], j);
        total = fold(total, term((real)point[j], load_reals(column), 1, 0));
    }
    store_reals(total, keys);
}
#endif

ALWAYS_INLINE void measure_leaf(Query query, const double* point, int n_features, Leaves leaves,
                                long leaf, double* keys) {
    global const int* numbers = leaves.numbers + leaf * LEAF;
    const bool is_full = numbers[LEAF - 1] != INT_MAX;
#pragma unroll 1
    for (int start = 0; start < LEAF; start += LANES) {
        global const y_t* rows[LANES];
        UNROLLED(i, LANES) {
            const long row = numbers[start + i];
            rows[i] = leaves.values + (row == INT_MAX ? 0 : row) * n_features;
        }
#if DIRECTIONS
#pragma unroll 1
        for (int i = 0; i < LANES; i++)
            keys[start + i] = key_from(query.direction, query.row, rows[i], n_features);
#else
        measure_rows(point, n_features, rows, keys + start);
#endif
    }
    for (int i = 0; !is_full && i < LEAF; i++)
        if (numbers[i] == INT_MAX) keys[i] = INFINITY;
}
