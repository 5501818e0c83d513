// Each query's sums of distances, by cluster, from dot products in float64.
//
// A key is |p|^2 + |q|^2 - 2 p.q for the points p and q. Where that may have cancelled, the pair is
// measured by direct differences. Both have the same bits whichever row is the query.
// docs/silhouette.md derives the bound.
//   DISTANCE(key)

// The rows of the matrix from number `first` on.
typedef struct {
    global const x_t* rows;
    global const double* panels;
    long first, n_rows;
} Side;

// Queries and rows. `sizes` has each cluster's size at its last row of y, and zeros elsewhere.
typedef struct {
    Side x, y;
    int n_features;
    global const int* sizes;
    double share, least_key;
    global double* kept;
} Pairs;

// From this on, the keys of a point with that squared length are accurate.
ALWAYS_INLINE lanes_t threshold_of(const Pairs* pairs, lanes_t squared_length) {
    return pairs->share * greater(squared_length, (lanes_t)0) + pairs->least_key;
}

ALWAYS_INLINE global const double* squared_length_of(const Side* side, long row, int n_features) {
    return side->panels + place_of(row, n_features) + (long)n_features * PANEL;
}

ALWAYS_INLINE void score_tile(global const double* queries, global const double* rows,
                              int n_features, lanes_t keys[VECTORS][TILE]) {
    const long next_vector = (long)PANEL * (n_features + 1);
    UNROLLED(v, VECTORS)
        UNROLLED(t, TILE) keys[v][t] = 0;
#pragma unroll 4
    for (int j = 0; j < n_features; j++, queries += PANEL, rows += PANEL)
        UNROLLED(t, TILE)
            UNROLLED(v, VECTORS)
                keys[v][t] =
                    fma(load_lanes(queries + v * next_vector), (lanes_t)rows[t], keys[v][t]);
    UNROLLED(t, TILE)
        UNROLLED(v, VECTORS)
            keys[v][t] =
                fma(keys[v][t], (lanes_t)(-2), load_lanes(queries + v * next_vector) + rows[t]);
}

// Measures again those keys of a vector of queries that are below the threshold of either point.
ALWAYS_INLINE void mend(const Pairs* pairs, long query, long first, lanes_t keys[TILE]) {
    const int n_features = pairs->n_features;
    const lanes_t own = load_lanes(squared_length_of(&pairs->x, query, n_features));
    lanes_t thresholds[TILE], margin = (double)INFINITY;
    global const x_t *x[LANES], *y[TILE];
    UNROLLED(t, TILE) {
        const double other = *squared_length_of(&pairs->y, first + t, n_features);
        thresholds[t] = threshold_of(pairs, lesser(own, (lanes_t)other));
        margin = lesser(keys[t] - thresholds[t], margin);
        y[t] = pairs->y.rows + min(first + t, pairs->y.n_rows - 1) * n_features;
    }
    if (!any_lane(margin < 0.0)) return;
    UNROLLED(lane, LANES)
        x[lane] = pairs->x.rows + min(query + lane, pairs->x.n_rows - 1) * n_features;
#if DIRECTIONS
#pragma unroll 1
    for (int t = 0; t < TILE; t++)
        for (int lane = 0; lane < LANES; lane++) {
            if (!(LANE(keys[t], lane) < LANE(thresholds[t], lane))) continue;
            const bool is_own = pairs->x.first + query + lane == pairs->y.first + first + t;
            const double key = is_own ? 0 : pair_key(x[lane], y[t], n_features);
            LANE(keys[t], lane) = key > 4 ? (double)NAN : key;  // A correlation without a value.
        }
#else
    lanes_t sums[TILE];
    UNROLLED(t, TILE) sums[t] = 0;
    IN_ORDER for (int j = 0; j < n_features; j++) {
        lanes_t values;
        UNROLLED(lane, LANES) LANE(values, lane) = x[lane][j];
        UNROLLED(t, TILE) sums[t] += (values - (double)y[t][j]) * (values - (double)y[t][j]);
    }
    UNROLLED(t, TILE) keys[t] = keys[t] < thresholds[t] ? sums[t] : keys[t];
#endif
}

// Turns a tile's keys into distances and adds them, where a key is in doubt or a cluster ends.
ALWAYS_INLINE void add_with_care(const Pairs* pairs, long item, long first, int n_rows,
                                 lanes_t tile[VECTORS][TILE], lanes_t sums[VECTORS]) {
#pragma unroll 1
    for (int v = 0; v < VECTORS; v++) {
        const long query = query_of(item, v);
        mend(pairs, query, first, tile[v]);
#pragma unroll 1
        for (int t = 0; t < n_rows; t++) {
            sums[v] += tile[v][t] = DISTANCE(tile[v][t]);
            const int size = pairs->sizes[first + t];
            if (!size) continue;
            for (int lane = 0; lane < min((long)LANES, pairs->x.n_rows - query); lane++)
                CLOSE_CLUSTER(pairs->kept + (query + lane) * N_KEPT, LANE(sums[v], lane),
                              pairs->x.first + query + lane, pairs->y.first + first + t, size);
            sums[v] = 0;
        }
    }
}

// What an item holds in registers while rows pass.
typedef struct {
    lanes_t sums[VECTORS], thresholds[VECTORS];
} Held;

ALWAYS_INLINE void take_up(const Pairs* pairs, long item, Held* held) {
    UNROLLED(v, VECTORS) {
        const long query = query_of(item, v);
        held->thresholds[v] =
            threshold_of(pairs, load_lanes(squared_length_of(&pairs->x, query, pairs->n_features)));
        UNROLLED(lane, LANES)
            LANE(held->sums[v], lane) =
                query + lane < pairs->x.n_rows ? pairs->kept[(query + lane) * N_KEPT + SUM] : 0;
    }
}

ALWAYS_INLINE void put_down(const Pairs* pairs, long item, const Held* held) {
    UNROLLED(v, VECTORS)
        UNROLLED(lane, LANES)
            if (query_of(item, v) + lane < pairs->x.n_rows)
                pairs->kept[(query_of(item, v) + lane) * N_KEPT + SUM] = LANE(held->sums[v], lane);
}

// Passes the tile of rows from `first`, or those of them before `stop`, and gives their distances.
ALWAYS_INLINE void add_tile(const Pairs* pairs, long item, long first, long stop, Held* held,
                            lanes_t tile[VECTORS][TILE]) {
    const int n_features = pairs->n_features;
    score_tile(pairs->x.panels + place_of(query_of(item, 0), n_features),
               tile_at(pairs->y.panels, first, n_features), n_features, tile);
    lanes_t margin = (double)INFINITY;
    UNROLLED(v, VECTORS) {
        lanes_t least = tile[v][0];
        UNROLLED(t, TILE - 1) least = lesser(tile[v][t + 1], least);
        margin = lesser(least - held->thresholds[v], margin);
    }
    int is_broken = first + TILE > stop;
    if (!is_broken)
        UNROLLED(t, TILE) is_broken |= pairs->sizes[first + t];
    if (!is_broken && !any_lane(margin < 0.0)) {
        UNROLLED(t, TILE)
            UNROLLED(v, VECTORS) held->sums[v] += tile[v][t] = DISTANCE(tile[v][t]);
        return;
    }
    // Loops index these copies, so that the originals can stay in registers.
    lanes_t copy[VECTORS][TILE], sums[VECTORS];
    UNROLLED(v, VECTORS) {
        sums[v] = held->sums[v];
        UNROLLED(t, TILE) copy[v][t] = tile[v][t];
    }
    add_with_care(pairs, item, first, min((long)TILE, stop - first), copy, sums);
    UNROLLED(v, VECTORS) {
        held->sums[v] = sums[v];
        UNROLLED(t, TILE) tile[v][t] = copy[v][t];
    }
}

// Passes the rows from `start` to `stop` by all the queries, a block at a time.
kernel void add_distances(long n_x, int n_features, long start, long stop, long block,
                          global const x_t* x, global const double* x_panels, long first_x,
                          global const x_t* y, global const double* y_panels, long first_y,
                          global const int* sizes, double share, double least_key,
                          global double* kept) {
    const Pairs pairs = {{x, x_panels, first_x, n_x},
                         {y, y_panels, first_y, stop},
                         n_features,
                         sizes,
                         share,
                         least_key,
                         kept};
    for (; start < stop; start += block)
        FOR_ITEMS(item, n_x) {
            Held held;
            take_up(&pairs, item, &held);
            for (long first = start; first < min(start + block, stop); first += TILE) {
                lanes_t distances[VECTORS][TILE];
                add_tile(&pairs, item, first, stop, &held, distances);
            }
            put_down(&pairs, item, &held);
        }
}
