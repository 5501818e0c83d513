// For each gap in a query, the k nearest rows that have a value there.
//
// A key is the mean squared difference over the features that both rows have. Its sum is fused, and
// in the order of the features. Each gap has a heap, with its worst donor first. Rows come by
// index, so one that ties with that donor loses.

#if GROUP == 1
#define words_of(lanes) PASTE(convert_int, PANEL)(PASTE(as_long, PANEL)(lanes))
#define n_shared(a, b) PASTE(convert_double, PANEL)(popcount(words_of(a) & (int)as_long(b)))
#else
#define n_shared(a, b) ((double)popcount((int)(as_long(a) & as_long(b))))
#endif

// NaN, for rows that share no feature.
ALWAYS_INLINE void score_tile(global const double* queries, global const double* rows,
                              int n_features, lanes_t keys[TILE][VECTORS]) {
    const long next_vector = (long)PANEL * (n_features + N_EXTRA(n_features));
    UNROLLED(t, TILE)
        UNROLLED(v, VECTORS) keys[t][v] = 0;
#pragma unroll 2
    for (int j = 0; j < n_features; j++, queries += PANEL, rows += PANEL)
        UNROLLED(t, TILE)
            UNROLLED(v, VECTORS) {
                const lanes_t gap = load_lanes(queries + v * next_vector) - rows[t];
                keys[t][v] = greater(fma(gap, gap, keys[t][v]), keys[t][v]);  // It drops NaN.
            }
    UNROLLED(t, TILE)
        UNROLLED(v, VECTORS) {
            lanes_t count = 0;
#pragma unroll 1
            for (int word = 0; word < N_EXTRA(n_features); word++)
                count += n_shared(load_lanes(queries + v * next_vector + word * PANEL),
                                  rows[word * PANEL + t]);
            keys[t][v] /= count;
        }
}

ALWAYS_INLINE bool is_worse(double key, int donor, double other_key, int other_donor) {
    return key > other_key || (key == other_key && donor > other_donor);
}

ALWAYS_INLINE void replace_worst(global double* keys, global int* donors, long k, double key,
                                 int donor) {
    long place = 0;
    for (long child = 1; child < k; place = child, child = 2 * child + 1) {
        if (child + 1 < k)
            child += is_worse(keys[child + 1], donors[child + 1], keys[child], donors[child]);
        if (!is_worse(keys[child], donors[child], key, donor)) break;
        keys[place] = keys[child], donors[place] = donors[child];
    }
    keys[place] = key, donors[place] = donor;
}

// The key from which a row is of no use to any of a query's gaps.
ALWAYS_INLINE double limit_of(global const long* gaps, long query, long k,
                              global const double* keys) {
    double limit = 0;
    for (long gap = gaps[query]; gap < gaps[query + 1]; gap++) limit = fmax(limit, keys[gap * k]);
    return limit;
}

// Query i's gaps are those from gaps[i] to gaps[i + 1], each in one of `columns`.
kernel void offer_donors(long n_x, int n_features, long start, long stop, long block,
                         global const double* x_panels, global const double* y_panels, long first_y,
                         global const long* gaps, global const int* columns, long k,
                         global double* kept_keys, global int* donors) {
    for (; start < stop; start += block)
        FOR_ITEMS(item, n_x) {
            global const double* queries = x_panels + place_of(query_of(item, 0), n_features);
            double limits[VECTORS][LANES], tile_keys[TILE][VECTORS][LANES];
            for (int v = 0; v < VECTORS; v++)
                for (int lane = 0; lane < LANES; lane++) {
                    const long query = query_of(item, v) + lane;
                    limits[v][lane] = query < n_x ? limit_of(gaps, query, k, kept_keys) : 0;
                }

            for (long first = start, end = min(start + block, stop); first < end; first += TILE) {
                lanes_t keys[TILE][VECTORS];
                global const double* rows = tile_at(y_panels, first, n_features);
                score_tile(queries, rows, n_features, keys);
                uint passing = 0;  // A bit for each vector of keys.
                UNROLLED(t, TILE)
                    UNROLLED(v, VECTORS)
                        passing |= (uint)any_lane(keys[t][v] < load_lanes(limits[v]))
                                   << (t * VECTORS + v);
                if (!passing) continue;
                UNROLLED(t, TILE)
                    UNROLLED(v, VECTORS) store_lanes(keys[t][v], tile_keys[t][v]);

                for (; passing; passing &= passing - 1) {
                    const int pair = popcount(~passing & (passing - 1));
                    const int t = pair / VECTORS, v = pair % VECTORS;
                    for (int lane = 0; lane < LANES && first + t < end; lane++) {
                        const double key = tile_keys[t][v][lane];
                        if (!(key < limits[v][lane])) continue;
                        const long query = query_of(item, v) + lane;
                        for (long gap = gaps[query]; gap < gaps[query + 1]; gap++) {
                            const double value = rows[(long)columns[gap] * PANEL + t];
                            if (key < kept_keys[gap * k] && value == value)
                                replace_worst(kept_keys + gap * k, donors + gap * k, k, key,
                                              first_y + first + t);
                        }
                        limits[v][lane] = limit_of(gaps, query, k, kept_keys);
                    }
                }
            }
        }
}
