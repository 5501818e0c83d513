// The keys of a row and LANES others, with the bits of the pairwise kernel.
//   LANES  of the type `real`, 1 or 8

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

// A pair's total over whole eights of features. Second terms are counts here, exact in any order.
ALWAYS_INLINE double fold_eights(global const x_t* x_row, global const y_t* y_row, int n_grouped,
                                 global const double* weights, double p, double* second) {
#if LANES == 8
    real s = 0, counts = 0;
    IN_ORDER for (int j = 0; j < n_grouped; j += 8) {
        double eight[8];
        UNROLLED(i, 8) eight[i] = WEIGHT(j + i);
        const real x = READ_DOUBLES(x_row, j), w = load_reals(eight);
        const real y = READ_DOUBLES(y_row, j);
        s = fold(s, TERM);
        if (HAS_SECOND) counts += second_term(x, y);
    }
    UNROLLED(i, 8) *second += counts[i];
    s = fold(s, s.s10325476);  // In the order of COMBINE_SUMS.
    s = fold(s, s.s23016745);
    return fold(s, s.s45670123).s0;
#else
    real s[8] = {0};
    IN_ORDER for (int j = 0; j < n_grouped; j += 8) {
        UNROLLED(i, 8) {
            const real x = READ_VALUE(x_row, j + i), y = READ_VALUE(y_row, j + i);
            s[i] = fold(s[i], term(x, y, WEIGHT(j + i), p));
            if (HAS_SECOND) *second += second_term(x, y);
        }
    }
    return FOLD_ARRAY(s);
#endif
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
        j = n_features & ~7;
        double totals[LANES] = {0}, seconds[LANES] = {0};
#pragma unroll 1
        for (int i = 0; i < min(n_rows, LANES); i++)
            totals[i] = fold_eights(x, rows[i], j, weights, p, seconds + i);
        total = load_reals(totals), second = load_reals(seconds);
    }
    IN_ORDER for (; j < n_features; j++) {
        total = fold(total, term(X(j), Y(j), WEIGHT(j), p));
        if (HAS_SECOND) second += second_term(X(j), Y(j));
    }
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
