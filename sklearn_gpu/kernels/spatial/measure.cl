// Sums over features whose values lie side by side: those of a node's boxes, or of a copied leaf.
//   x_t, y_t
//   wide_t  of boxes and copies
//   leaf_t  that or, if leaves are read in place, y_t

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

typedef struct {
    global const leaf_t* values;  // The copy, or else the rows themselves.
    global const int* numbers;
} Leaves;

// Also writes the query's point, from which boxes are measured.
ALWAYS_INLINE Query query_of(global const x_t* row, int n_features, double* point) {
    const Query query = {row, direction_of_x(row, n_features)};
    for (int j = 0; j < n_features; j++) point[j] = coordinate(query.direction, READ_VALUE(row, j));
    return query;
}

// What feature j adds to the key of a row, or of a box's nearest point.
ALWAYS_INLINE real term_at(const double* query, global const wide_t* values, int j, bool is_box) {
    const real x = query[j];
    if (!is_box) return term(x, load_reals(values + j * LEAF), 1, 0);
    const real low = load_reals(values + j * 2 * FAN),
               high = load_reals(values + (j * 2 + 1) * FAN);
    const real raised = GREATER(x, low);
    return term(x, LESSER(raised, high), 1, 0);
}

ALWAYS_INLINE real running_sum(const double* query, global const wide_t* values, int first,
                               int n_grouped, bool is_box) {
    real sum = term_at(query, values, first, is_box);
    ROLLED_IN_ORDER for (int j = first + 8; j < n_grouped; j += 8) {
        sum = fold(sum, term_at(query, values, j, is_box));
    }
    return sum;
}

// Writes the keys of a leaf's rows, or of a node's children, in the order of basic/distance.cl.
ALWAYS_INLINE void measure(const double* query, int n_features, global const wide_t* values,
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
