// One query's way through the tree: depth first, and the nearest child first.
//   MAX_FEATURES
//   BOX_MARGIN       how far a key's root may fall short of a box's distance, for directions
//   DISTANCE_OF_KEY  an expression of `key`

#define MAX_HEIGHT CEIL_DIV(28, FAN_BITS)
#define LAST_KEY 0x1.fffffffffffffp1023  // Above every row's key, and below those of missing rows.

// Groups take turns at batches of queries, since some regions take far longer than others.
#define FOR_EACH_QUERY(i, n, batch)                                                    \
    for (long first_ = GROUP_ID * (batch); first_ < (n); first_ += N_GROUPS * (batch)) \
        for (long i = first_ + ITEM; i < min(first_ + (batch), n); i += GROUP)

ALWAYS_INLINE double distance_of(double key) { return DISTANCE_OF_KEY; }
ALWAYS_INLINE int lowest_bit(uint bits) { return popcount(~bits & (bits - 1)); }
ALWAYS_INLINE bool precedes(double key, int row, double other_key, int other_row) {
    return key < other_key || (key == other_key && row < other_row);
}

typedef struct {
    global const wide_t* boxes;
    global const int *first_rows, *all_tie;
    global const y_t* rows;
    int n_leaves, n_features, root_height;
    int height, node, level_start;  // The current node is stored at level_start + node.
    bool is_measured;
    int n_measured;  // Leaves and nodes.
} Walk;

ALWAYS_INLINE Walk walk_from_root(global const wide_t* boxes, global const int* first_rows,
                                  global const int* all_tie, global const y_t* rows, int n_leaves,
                                  int n_features, int height) {
    const Walk walk = {boxes,  first_rows, all_tie, rows, n_leaves, n_features,
                       height, height,     0,       0,    false,    0};
    return walk;
}

// No box with a greater bound holds a row with this key, or a lesser one.
ALWAYS_INLINE double greatest_bound(double key) {
    if (!DIRECTIONS || key < 0 || key == LAST_KEY) return key;
    return (sqrt(key) + BOX_MARGIN) * (sqrt(key) + BOX_MARGIN);
}

// Whether a box within the greatest bound can be skipped all the same. This spares a walk through
// every copy of a row.
ALWAYS_INLINE bool comes_after(const Walk* walk, Query query, long box, double bound,
                               double last_key, int last_row) {
    if (!DIRECTIONS) return bound == last_key && walk->first_rows[box] > last_row;
    const int first_row = walk->first_rows[box], n_features = walk->n_features;
    double least_key = 0;
    if (walk->all_tie[box])
        least_key = key_from(query.direction, query.row, walk->rows + (long)first_row * n_features,
                             n_features);
    return precedes(last_key, last_row, least_key, first_row);
}

// Returns the next leaf that may hold a row up to (last_key, last_row), or -1. `bounds` has those
// of the children yet to visit, for each node on the way from the root.
ALWAYS_INLINE int next_leaf(Walk* walk, double bounds[MAX_HEIGHT][FAN], Query query,
                            const double* point, double last_key, int last_row) {
    const double last_bound = greatest_bound(last_key);
    for (;;) {
        const long place = walk->level_start + walk->node;
        double* own = bounds[walk->height - 1];
        if (!walk->is_measured) {
            const int n_features = walk->n_features;
            measure(point, n_features, walk->boxes + place * n_features * 2 * FAN, true, own);
            walk->is_measured = true;
            walk->n_measured++;
        }
        const double bound = least_bound(own);
        if (!(bound <= last_bound)) {
            if (walk->height == walk->root_height) return -1;
            walk->level_start -= nodes_at(++walk->height, walk->n_leaves);
            walk->node /= FAN;
            continue;
        }
        const int child = lowest_bit(keys_at_most(own, FAN, bound));
        strike_out(own, child);
        if (comes_after(walk, query, place * FAN + child, bound, last_key, last_row)) continue;
        if (walk->height == 1) {
            walk->n_measured++;
            return walk->node * FAN + child;
        }
        walk->level_start += nodes_at(walk->height--, walk->n_leaves);
        walk->node = walk->node * FAN + child;
        walk->is_measured = false;
    }
}
