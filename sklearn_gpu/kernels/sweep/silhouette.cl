// Each query's sums of distances, by cluster, from dot products in float64.
//
// A key is |p|^2 + |q|^2 - 2 p.q for the points p and q. Where that may have cancelled, the pair is
// measured by direct differences. docs/silhouette.md derives the bound.
//   DISTANCE(key)

ALWAYS_INLINE void score_tile(global const double* queries, global const double* rows,
                              int n_features, lanes_t keys[TILE][VECTORS]) {
    const long next_vector = (long)PANEL * (n_features + 1);
    UNROLLED(t, TILE)
        UNROLLED(v, VECTORS) keys[t][v] = 0;
#pragma unroll 4
    for (int j = 0; j < n_features; j++, queries += PANEL, rows += PANEL)
        UNROLLED(t, TILE)
            UNROLLED(v, VECTORS)
                keys[t][v] =
                    fma(load_lanes(queries + v * next_vector), (lanes_t)rows[t], keys[t][v]);
    UNROLLED(t, TILE)
        UNROLLED(v, VECTORS)
            keys[t][v] =
                fma(keys[t][v], (lanes_t)(-2), load_lanes(queries + v * next_vector) + rows[t]);
}

// NaN, where a correlation has no value.
ALWAYS_INLINE double measured(global const x_t* x, global const y_t* y, int n_features) {
    const double key = pair_key(x, y, n_features);
    return DIRECTIONS && key > 4 ? (double)NAN : key;
}

// The queries and the rows are those from first_x and first_y on, of one matrix. `sizes` has each
// cluster's size at its last row, and zeros elsewhere. Keys from `share` of a query's squared
// length and `least_key` on are accurate.
kernel void add_distances(long n_x, int n_features, long start, long stop, long block,
                          global const x_t* x, global const double* x_panels, long first_x,
                          global const y_t* y, global const double* y_panels, long first_y,
                          global const int* sizes, double share, double least_key,
                          global double* kept) {
    for (; start < stop; start += block)
        FOR_ITEMS(item, n_x) {
            global const double* queries = x_panels + place_of(query_of(item, 0), n_features);
            lanes_t sums[VECTORS], thresholds[VECTORS];
            UNROLLED(v, VECTORS) {
                const long query = query_of(item, v);
                const lanes_t squared_lengths =
                    load_lanes(x_panels + place_of(query, n_features) + (long)n_features * PANEL);
                thresholds[v] = share * greater(squared_lengths, (lanes_t)0) + least_key;
                UNROLLED(lane, LANES)
                    LANE(sums[v], lane) = kept[min(query + lane, n_x - 1) * N_KEPT + SUM];
            }

            for (long first = start, end = min(start + block, stop); first < end; first += TILE) {
                lanes_t keys[TILE][VECTORS];
                score_tile(queries, tile_at(y_panels, first, n_features), n_features, keys);
                lanes_t margin = (double)INFINITY;
                UNROLLED(v, VECTORS) {
                    lanes_t least = keys[0][v];
                    UNROLLED(t, TILE - 1) least = lesser(keys[t + 1][v], least);
                    margin = lesser(least - thresholds[v], margin);
                }
                int is_broken = first + TILE > end;
                if (!is_broken)
                    UNROLLED(t, TILE) is_broken |= sizes[first + t];
                if (!is_broken && !any_lane(margin < 0.0)) {
                    UNROLLED(t, TILE)
                        UNROLLED(v, VECTORS) sums[v] += DISTANCE(keys[t][v]);
                    continue;
                }

                // The same, a pair at a time. It works on copies, which keeps the others in
                // registers.
                lanes_t tile_keys[TILE][VECTORS], tile_sums[VECTORS], tile_thresholds[VECTORS];
                UNROLLED(v, VECTORS) {
                    tile_sums[v] = sums[v], tile_thresholds[v] = thresholds[v];
                    UNROLLED(t, TILE) tile_keys[t][v] = keys[t][v];
                }
#pragma unroll 1
                for (int pair = 0; pair < VECTORS * min((long)TILE, end - first); pair++) {
                    const int v = pair % VECTORS;
                    const long row = first + pair / VECTORS, query = query_of(item, v);
                    const int n_lanes = min((long)LANES, n_x - query);
                    lanes_t* key = &tile_keys[pair / VECTORS][v];
                    if (any_lane(*key < tile_thresholds[v]))
                        for (int lane = 0; lane < n_lanes; lane++)
                            if (LANE(*key, lane) < LANE(tile_thresholds[v], lane))
                                LANE(*key, lane) = first_x + query + lane == first_y + row
                                                       ? 0
                                                       : measured(x + (query + lane) * n_features,
                                                                  y + row * n_features, n_features);
                    tile_sums[v] += DISTANCE(*key);
                    if (!sizes[row]) continue;
                    for (int lane = 0; lane < n_lanes; lane++)
                        CLOSE_CLUSTER(kept + (query + lane) * N_KEPT, LANE(tile_sums[v], lane),
                                      first_x + query + lane, first_y + row, sizes[row]);
                    tile_sums[v] = 0;
                }
                UNROLLED(v, VECTORS) sums[v] = tile_sums[v];
            }

            UNROLLED(v, VECTORS)
                UNROLLED(lane, LANES)
                    if (query_of(item, v) + lane < n_x)
                        kept[(query_of(item, v) + lane) * N_KEPT + SUM] = LANE(sums[v], lane);
        }
}
