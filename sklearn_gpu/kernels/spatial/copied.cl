// The keys of a leaf's rows, read from the tree's copy of them.

#if DIRECTIONS
// ADD_UP of direction.cl, for a row in each lane.
#define LANES_AT(row) load_reals((row) + j * LEAF)
#define ADD_UP_IN_LANES(total, TERM)                                                          \
    {                                                                                         \
        const int n_grouped = n_features & ~7;                                                \
        total = 0;                                                                            \
        if (n_grouped) {                                                                      \
            real sums[8];                                                                     \
            UNROLLED(i, 8) sums[i] = 0;                                                       \
            ROLLED_IN_ORDER for (int first = 0; first < n_grouped; first += 8) {              \
                UNROLLED(i, 8) {                                                              \
                    const int j = first + i;                                                  \
                    sums[i] += TERM(LANES_AT);                                                \
                }                                                                             \
            }                                                                                 \
            total = COMBINE_ARRAY(sums);                                                      \
        }                                                                                     \
        ROLLED_IN_ORDER for (int j = n_grouped; j < n_features; j++) total += TERM(LANES_AT); \
    }
#define QUERY_TERM(AT) (CENTRED(query.direction, VALUE_AT(query.row)) * CENTRED_TERM(AT))

// The steps of pair_key, and so its bits. Missing rows get NaN.
ALWAYS_INLINE void measure_leaf(Query query, const double* point, int n_features, Leaves leaves,
                                long leaf, double* keys) {
#pragma unroll 1
    for (int start = 0; start < LEAF; start += LANES) {
        global const wide_t* row = leaves.values + leaf * n_features * LEAF + start;
        struct {
            real scale, origin, mean;
        } direction = {(real)1, (real)0, (real)0};
        real total, product;
        if (sizeof(y_t) == 8) {
            ADD_UP_IN_LANES(total, MAGNITUDE_TERM)
            store_reals(total, keys + start);
            UNROLLED(i, LANES) keys[start + i] = scale_for_size(keys[start + i]);
            direction.scale = load_reals(keys + start);
        }
        if (DIRECTIONS == 2) {
            direction.origin = load_reals(row) * direction.scale;
            ADD_UP_IN_LANES(total, CENTRED_TERM)
            direction.mean = total / (double)n_features;
        }
        ADD_UP_IN_LANES(total, SQUARE_TERM)
        ADD_UP_IN_LANES(product, QUERY_TERM)
        store_reals(keys_of_products(product, query.direction.squared_length * total),
                    keys + start);
    }
}
#else
ALWAYS_INLINE void measure_leaf(Query query, const double* point, int n_features, Leaves leaves,
                                long leaf, double* keys) {
    const int width = N_COORDINATES(n_features);
    measure(query, point, width, leaves.values + leaf * width * LEAF, false, keys);
}
#endif
