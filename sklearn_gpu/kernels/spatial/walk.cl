// One query's way through the tree: depth first, and the nearest child first.
//   x_t, y_t, MAX_FEATURES
//   DISTANCE_OF_KEY  an expression of `key`

#define MAX_HEIGHT CEIL_DIV(28, FAN_BITS)
#define LAST_KEY 0x1.fffffffffffffp1023  // Above every row's key, and below those of missing rows.
#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

// Intel's loop vectoriser would reorder a sum of scalars.
#ifdef __clang__
#define ROLLED_IN_ORDER _Pragma("unroll 1") _Pragma("clang loop vectorize(disable)")
#else
#define ROLLED_IN_ORDER _Pragma("unroll 1")
#endif

// Groups take turns at batches of queries, since some regions take far longer than others.
#define FOR_EACH_QUERY(i, n, batch)                                                    \
    for (long first_ = GROUP_ID * (batch); first_ < (n); first_ += N_GROUPS * (batch)) \
        for (long i = first_ + ITEM; i < min(first_ + (batch), n); i += GROUP)

ALWAYS_INLINE double distance_of(double key) { return DISTANCE_OF_KEY; }
ALWAYS_INLINE int lowest_bit(uint bits) { return popcount(~bits & (bits - 1)); }
ALWAYS_INLINE bool precedes(double key, int row, double other_key, int other_row) {
    return key < other_key || (key == other_key && row < other_row);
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

typedef struct {
    global const y_t* boxes;
    global const int* first_rows;
    int n_leaves, n_features, root_height;
    int height, node, level_start;  // The current node is stored at level_start + node.
    bool is_measured;
    int n_measured;  // Leaves and nodes.
} Walk;

ALWAYS_INLINE Walk walk_from_root(global const y_t* boxes, global const int* first_rows,
                                  int n_leaves, int n_features, int height) {
    const Walk walk = {boxes, first_rows, n_leaves, n_features, height, height, 0, 0, false, 0};
    return walk;
}

// Returns the next leaf that may hold a row up to (last_key, last_row), or -1. `bounds` has those
// of the children yet to visit, for each node on the way from the root.
ALWAYS_INLINE int next_leaf(Walk* walk, double bounds[MAX_HEIGHT][FAN], const double* query,
                            double last_key, int last_row) {
    for (;;) {
        const long place = walk->level_start + walk->node;
        double* own = bounds[walk->height - 1];
        if (!walk->is_measured) {
            const int n_features = walk->n_features;
            measure(query, n_features, walk->boxes + place * n_features * 2 * FAN, true, own);
            walk->is_measured = true;
            walk->n_measured++;
        }
        const double bound = least_bound(own);
        if (!(bound <= last_key)) {
            if (walk->height == walk->root_height) return -1;
            walk->level_start -= nodes_at(++walk->height, walk->n_leaves);
            walk->node /= FAN;
            continue;
        }
        const int child = lowest_bit(keys_at_most(own, FAN, bound));
        strike_out(own, child);
        // This spares a walk through every copy of a row.
        if (bound == last_key && walk->first_rows[place * FAN + child] > last_row) continue;
        if (walk->height == 1) {
            walk->n_measured++;
            return walk->node * FAN + child;
        }
        walk->level_start += nodes_at(walk->height--, walk->n_leaves);
        walk->node = walk->node * FAN + child;
        walk->is_measured = false;
    }
}
