// The keys of a row and LANES others, with the bits of the pairwise kernel.
//   LANES  of the type `real`

#ifndef load_reals
#if LANES == 1
#define load_reals(values) (*(values))
#define store_reals(reals, values) (*(values) = (reals))
#else
#define load_reals(values) vload8(0, values)
#define store_reals(reals, values) vstore8(reals, 0, values)
#endif
#endif

ALWAYS_INLINE real lanes_at(global const y_t** rows, int j) {
    double values[LANES];
    UNROLLED(lane, LANES) values[lane] = READ_VALUE(rows[lane], j);
    return load_reals(values);
}

ALWAYS_INLINE void rescore_lanes(global const double* c, global const x_t* x,
                                 global const y_t** rows, int n_rows, int n_features,
                                 double* keys) {
    global const double* weights = weights_of(c, n_features);
#if STAND_IN == WHITENED
#pragma unroll 1
    for (int i = 0; i < n_rows; i++) keys[i] = mahalanobis(x, rows[i], n_features, weights);
#else
#define X(j) ((real)((double)READ_VALUE(x, j)))
#define Y(j) lanes_at(rows, j)
    const double p = c[EXPONENT];
    real total = 0, second = 0;
    int j = 0;
    if (STAND_IN != ON_SPHERE && n_features >= 8) {
        real s[8];
        UNROLLED(i, 8) s[i] = 0;
        IN_ORDER for (; j + 8 <= n_features; j += 8) {
            UNROLLED(i, 8) s[i] = fold(s[i], term(X(j + i), Y(j + i), WEIGHT(j + i), p));
        }
        total = FOLD_ARRAY(s);
    }
    IN_ORDER for (; j < n_features; j++) total = fold(total, term(X(j), Y(j), WEIGHT(j), p));
    for (j = 0; HAS_SECOND && j < n_features; j++) second += second_term(X(j), Y(j));
    store_reals(FINISH, keys);
#undef X
#undef Y
#ifdef POWER
    double totals[LANES];
    store_reals(total, totals);
#pragma unroll 1
    for (int i = 0; i < n_rows; i++)
        keys[i] = mended(keys[i], totals[i], x, rows[i], n_features, weights, p);
#endif
#endif
}
