// The keys of a leaf's rows, and the bounds of a node's boxes.
//   x_t, y_t

// Intel's loop vectoriser would reorder a sum of scalars.
#ifdef __clang__
#define ROLLED_IN_ORDER _Pragma("unroll 1") _Pragma("clang loop vectorize(disable)")
#else
#define ROLLED_IN_ORDER _Pragma("unroll 1")
#endif

typedef struct {
    global const x_t* row;
    Direction direction;
} Query;

// Also writes the query's point, from which boxes are measured.
ALWAYS_INLINE Query query_of(global const x_t* row, int n_features, double* point) {
    const Query query = {row, direction_of_x(row, n_features)};
    for (int j = 0; j < n_features; j++) point[j] = coordinate(query.direction, row[j]);
    return query;
}

// What feature j adds to the key of a row, or of a box's nearest point.
ALWAYS_INLINE real term_at(const double* query, global const y_t* values, int j, bool is_box) {
    const real x = query[j];
    if (!is_box) return term(x, load_reals(values + j * LEAF), 1, 0);
    const real low = load_reals(values + j * 2 * FAN),
               high = load_reals(values + (j * 2 + 1) * FAN);
    const real raised = GREATER(x, low);
    return term(x, LESSER(raised, high), 1, 0);
}

ALWAYS_INLINE real running_sum(const double* query, global const y_t* values, int first,
                               int n_grouped, bool is_box) {
    real sum = term_at(query, values, first, is_box);
    ROLLED_IN_ORDER for (int j = first + 8; j < n_grouped; j += 8) {
        sum = fold(sum, term_at(query, values, j, is_box));
    }
    return sum;
}

// Writes the keys of a leaf's rows, or of a node's children, in the order of basic/distance.cl.
ALWAYS_INLINE void measure(const double* query, int n_features, global const y_t* values,
                           bool is_box, double* keys) {
    const int n_vectors = (is_box ? FAN : LEAF) / LANES, n_grouped = n_features & ~7;
    real totals[GREATER(FAN, LEAF) / LANES];
    if (n_grouped) {
#pragma unroll 1
        for (int v = 0; v < n_vectors; v++) {
            real sums[8];
            UNROLLED(i, 8) sums[i] = running_sum(query, values + v * LANES, i, n_grouped, is_box);
            store_reals(FOLD_ARRAY(sums), keys + v * LANES);
        }
        UNROLLED(v, n_vectors) totals[v] = load_reals(keys + v * LANES);
    } else {
        UNROLLED(v, n_vectors) totals[v] = 0;
    }
    ROLLED_IN_ORDER for (int j = n_grouped; j < n_features; j++) {
        UNROLLED(v, n_vectors)
            totals[v] = fold(totals[v], term_at(query, values + v * LANES, j, is_box));
    }
    UNROLLED(v, n_vectors) store_reals(totals[v], keys + v * LANES);
}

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
ALWAYS_INLINE void measure_leaf(Query query, const double* point, int n_features,
                                global const y_t* leaf, double* keys) {
#pragma unroll 1
    for (int start = 0; start < LEAF; start += LANES) {
        global const y_t* row = leaf + start;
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
ALWAYS_INLINE void measure_leaf(Query query, const double* point, int n_features,
                                global const y_t* leaf, double* keys) {
    measure(point, n_features, leaf, false, keys);
}
#endif
