// One query's way through the tree: depth first, and the nearest child first.
//   MAX_FEATURES
//   BOX_MARGIN       how far a key's root may fall short of a box's distance, for directions
//   DISTANCE_OF_KEY  an expression of `key`
//   STAND_IN         0, unless the tree holds stand-ins
//   IS_GREATEST_GAP  whether their norm is Chebyshev's

#define MAX_HEIGHT CEIL_DIV(28, FAN_BITS)
#define LAST_KEY 0x1.fffffffffffffp1023  // Above every row's key, and below those of missing rows.

// Groups take turns at batches of queries, since some regions take far longer than others.
#define FOR_EACH_QUERY(i, n, batch)                                                    \
    for (long first_ = GROUP_ID * (batch); first_ < (n); first_ += N_GROUPS * (batch)) \
        for (long i = first_ + ITEM; i < min(first_ + (batch), n); i += GROUP)

#define OVERFLOWED 0x1p1023  // Takes the place of a re-scored key that is infinite.

ALWAYS_INLINE double unclamped(double key) {
    return STAND_IN && key == OVERFLOWED ? (double)INFINITY : key;
}
ALWAYS_INLINE double distance_of(double key) { return STAND_IN ? unclamped(key) : DISTANCE_OF_KEY; }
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
    int n_measured;  // Leaves and nodes, and as many as take the time of the rows re-scored.
} Walk;

ALWAYS_INLINE Walk walk_from_root(global const wide_t* boxes, global const int* first_rows,
                                  global const int* all_tie, global const y_t* rows, int n_leaves,
                                  int n_features, int height) {
    const Walk walk = {boxes,  first_rows, all_tie, rows, n_leaves, n_features,
                       height, height,     0,       0,    false,    0};
    return walk;
}

ALWAYS_INLINE void climb(Walk* walk) {
    walk->level_start -= nodes_at(++walk->height, walk->n_leaves);
    walk->node /= FAN;
}

ALWAYS_INLINE void descend(Walk* walk, int child) {
    walk->level_start += nodes_at(walk->height--, walk->n_leaves);
    walk->node = walk->node * FAN + child;
    walk->is_measured = false;
}

// No box with a greater bound holds a row with this key, or a lesser one.
ALWAYS_INLINE double greatest_bound(Query query, double key) {
#if STAND_IN
    if (query.is_rough || key == LAST_KEY) return key;
    const double reach = reach_of(query.constants, query.margin, key);
#ifdef POWER
    const double bound = pow(reach, query.constants[EXPONENT]) + 0x1p-900;
#else
    const double bound = IS_GREATEST_GAP ? reach : reach * reach;
#endif
    return LESSER(bound, LAST_KEY);
#endif
    if (!DIRECTIONS || key < 0 || key == LAST_KEY) return key;
    return (sqrt(key) + BOX_MARGIN) * (sqrt(key) + BOX_MARGIN);
}

// Writes the keys of up to LANES rows, whose stand-ins have been found near.
ALWAYS_INLINE void rescore(const Walk* walk, Query query, const int* numbers, int n_rows,
                           double* keys) {
#if STAND_IN
    global const y_t* rows[LANES];
    UNROLLED(i, LANES) rows[i] = walk->rows + (long)numbers[i < n_rows ? i : 0] * walk->n_features;
    rescore_lanes(query.constants, query.row, rows, n_rows, walk->n_features, keys);
    for (int i = 0; i < n_rows; i++) keys[i] = LESSER(keys[i], OVERFLOWED);
#endif
}

// Marks the rows of a measured leaf that may have a key up to the limit.
ALWAYS_INLINE uint candidates(Query query, const double* keys, double limit) {
    return keys_at_most(keys, LEAF, STAND_IN ? greatest_bound(query, limit) : limit);
}

// Marks those of them that do. The keys of stand-ins give way to the rows' own.
ALWAYS_INLINE uint confirmed(Walk* walk, Query query, global const int* numbers, uint near,
                             double limit, double* keys) {
    if (!STAND_IN || query.is_rough) return near;
    const int n_steps =
        (int)popcount(near) * (STAND_IN == WHITENED ? 1 + walk->n_features / 16 : 1);
    walk->n_measured = min(walk->n_measured + n_steps / (STAND_IN == SCALED ? 4 : 1), INT_MAX / 2);
    for (uint waiting = near; waiting;) {
        int places[LANES], rows[LANES], n_rows = 0;
        for (; waiting && n_rows < LANES; waiting &= waiting - 1, n_rows++)
            rows[n_rows] = numbers[places[n_rows] = lowest_bit(waiting)];
        double found[LANES];
        rescore(walk, query, rows, n_rows, found);
        for (int i = 0; i < n_rows; i++) {
            keys[places[i]] = found[i];
            if (found[i] > limit) near ^= 1u << places[i];
        }
    }
    return near;
}

// The key of all the rows of a box, if `all_tie` says that they have one.
ALWAYS_INLINE double tied_key(const Walk* walk, Query query, long box) {
    const int row = walk->first_rows[box], n_features = walk->n_features;
    if (!STAND_IN)
        return key_from(query.direction, query.row, walk->rows + (long)row * n_features,
                        n_features);
    const int rows[LANES] = {row};
    double keys[LANES];
    rescore(walk, query, rows, 1, keys);
    return keys[0];
}

ALWAYS_INLINE void measure_boxes(Walk* walk, Query query, const double* point, double* bounds) {
    const long place = walk->level_start + walk->node;
    const int width = N_COORDINATES(walk->n_features);
    measure(query, point, width, walk->boxes + place * width * 2 * FAN, true, bounds);
    walk->is_measured = true;
    walk->n_measured++;
}

// Whether a box within the greatest bound can be skipped all the same. This spares a walk through
// every copy of a row.
ALWAYS_INLINE bool comes_after(const Walk* walk, Query query, long box, double bound,
                               double last_key, int last_row) {
    if (!(DIRECTIONS || STAND_IN) || query.is_rough)
        return bound == last_key && walk->first_rows[box] > last_row;
    const double least_key = walk->all_tie[box] ? tied_key(walk, query, box) : 0;
    return precedes(last_key, last_row, least_key, walk->first_rows[box]);
}

// Returns the next leaf that may hold a row up to (last_key, last_row), or -1. `bounds` has those
// of the children yet to visit, for each node on the way from the root.
ALWAYS_INLINE int next_leaf(Walk* walk, double bounds[MAX_HEIGHT][FAN], Query query,
                            const double* point, double last_key, int last_row) {
    const double last_bound = greatest_bound(query, last_key);
    for (;;) {
        const long place = walk->level_start + walk->node;
        double* own = bounds[walk->height - 1];
        if (!walk->is_measured) measure_boxes(walk, query, point, own);
        const double bound = least_bound(own);
        if (!(bound <= last_bound)) {
            if (walk->height == walk->root_height) return -1;
            climb(walk);
            continue;
        }
        const int child = lowest_bit(keys_at_most(own, FAN, bound));
        strike_out(own, child);
        if (comes_after(walk, query, place * FAN + child, bound, last_key, last_row)) continue;
        if (walk->height == 1) {
            walk->n_measured++;
            return walk->node * FAN + child;
        }
        descend(walk, child);
    }
}
