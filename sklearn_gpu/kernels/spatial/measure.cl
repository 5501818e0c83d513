// Sums over features whose values lie side by side: those of a node's boxes, or of a copied leaf.
//   x_t, y_t
//   wide_t  of boxes and copies
//   leaf_t  that or, if leaves are read in place, y_t. For cells, bytes
//   IN_CELLS

// Intel's loop vectoriser would reorder a sum of scalars.
#ifdef __clang__
#define ROLLED_IN_ORDER _Pragma("unroll 1") _Pragma("clang loop vectorize(disable)")
#else
#define ROLLED_IN_ORDER _Pragma("unroll 1")
#endif

typedef struct {
    global const x_t* row;
    Direction direction;
    // For stand-ins. A rough query ranks rows by these alone, and re-scores none.
    global const double* constants;
    double margin;
    bool is_rough;
} Query;

typedef struct {
    global const leaf_t* values;  // The copy, or else the rows themselves.
    global const int* numbers;
    global const wide_t* boxes;  // The leaves' own, for cells.
} Leaves;

ALWAYS_INLINE Leaves leaves_of(global const leaf_t* values, global const int* numbers,
                               global const wide_t* boxes, int n_leaves, int n_features,
                               int height) {
    for (; height > 1; height--) boxes += (long)nodes_at(height, n_leaves) * n_features * 2 * FAN;
    const Leaves leaves = {values, numbers, boxes};
    return leaves;
}

// Also writes the query's point, from which boxes are measured.
ALWAYS_INLINE Query query_of(global const x_t* row, int n_features, global const double* c,
                             double* point) {
    Query query = {row, direction_of_x(row, n_features), c, 0, false};
#if STAND_IN
    for (int j = 0; j < N_COORDINATES(n_features); j += 8)
        query.margin += place_eight(c, row, n_features, j, true, 0, point + j);
#else
    for (int j = 0; j < n_features; j++) point[j] = coordinate(query.direction, READ_VALUE(row, j));
#endif
    return query;
}

// Stand-ins have their weights in them already.
ALWAYS_INLINE real point_term(Query query, real x, real y) {
#ifdef POWER
    // Only missing rows may come to infinity.
    const double p = query.constants[EXPONENT], most = query.constants[GREATEST_GAP];
    const real gap = fabs(x - y), held = gap > most && gap < (double)INFINITY ? (real)most : gap;
    return POWER(held);
#else
    return STAND_IN == ON_SPHERE ? (x - y) * (x - y) : term(x, y, 1, 0);
#endif
}

// What feature j adds to the key of a row, or of a box's nearest point.
ALWAYS_INLINE real term_at(Query query, const double* point, global const wide_t* values, int j,
                           bool is_box) {
    const real x = point[j];
    if (!is_box) return point_term(query, x, load_reals(values + j * LEAF));
    const real low = load_reals(values + j * 2 * FAN),
               high = load_reals(values + (j * 2 + 1) * FAN);
    const real above = GREATER(x, low);
    return point_term(query, x, LESSER(above, high));
}

ALWAYS_INLINE real running_sum(Query query, const double* point, global const wide_t* values,
                               int first, int n_grouped, bool is_box) {
    real sum = term_at(query, point, values, first, is_box);
    ROLLED_IN_ORDER for (int j = first + 8; j < n_grouped; j += 8) {
        sum = fold(sum, term_at(query, point, values, j, is_box));
    }
    return sum;
}

// Writes the keys of a leaf's rows, or of a node's children, in the order of basic/distance.cl.
ALWAYS_INLINE void measure(Query query, const double* point, int n_features,
                           global const wide_t* values, bool is_box, double* keys) {
    const int n_vectors = (is_box ? FAN : LEAF) / LANES, n_grouped = n_features & ~7;
    real totals[GREATER(FAN, LEAF) / LANES];
    if (n_grouped) {
#pragma unroll 1
        for (int v = 0; v < n_vectors; v++) {
            real sums[8];
            UNROLLED(i, 8)
                sums[i] = running_sum(query, point, values + v * LANES, i, n_grouped, is_box);
            store_reals(FOLD_ARRAY(sums), keys + v * LANES);
        }
        UNROLLED(v, n_vectors) totals[v] = load_reals(keys + v * LANES);
    } else {
        UNROLLED(v, n_vectors) totals[v] = 0;
    }
    ROLLED_IN_ORDER for (int j = n_grouped; j < n_features; j++) {
        UNROLLED(v, n_vectors)
            totals[v] = fold(totals[v], term_at(query, point, values + v * LANES, j, is_box));
    }
    UNROLLED(v, n_vectors) store_reals(totals[v], keys + v * LANES);
}
