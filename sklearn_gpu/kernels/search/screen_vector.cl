// Scores queries against a range of panels, and lists the pairs that pass the query's limit.
//
// A task's queries fit in L2. Each panel stays in L1 while they all go by.

ALWAYS_INLINE void score_tile(global const word_t* query_words, global const float* query_units,
                              long tile, global const word_t* words, global const float* units,
                              global const float* norms, long panel, int n_words,
                              floats scores[TILE][VECTORS]) {
    ints dots[TILE][VECTORS];
    multiply_tile(query_words + tile * TILE * n_words, words + panel * PANEL * n_words, n_words,
                  dots);
    // Doubling is exact, so it goes where it is done least often.
    UNROLLED(t, TILE)
        UNROLLED(v, VECTORS)
            scores[t][v] =
                score_of(dots[t][v], -2 * load_lanes(v, units + panel * PANEL),
                         load_lanes(v, norms + panel * PANEL), query_units[tile * TILE + t]);
}

kernel void screen(global const word_t* query_words, global const float* query_units,
                   global const float* limits, int n_tiles, int tiles_per_task,
                   global const word_t* words, global const float* units, global const float* norms,
                   int n_words, int first_panel, int stop_panel, int panels_per_task,
                   global int* counts, global float* scores, global int* positions, int capacity) {
    const Candidates lists = {counts, scores, positions, capacity};
    const int n_ranges = CEIL_DIV(stop_panel - first_panel, panels_per_task);
    for (long task = GROUP_ID; task < (long)CEIL_DIV(n_tiles, tiles_per_task) * n_ranges;
         task += N_GROUPS) {
        const long first_tile = task / n_ranges * tiles_per_task;
        const long stop_tile = min(first_tile + tiles_per_task, (long)n_tiles);
        // Queries that have overflowed are left to the next rung.
        long first_open = first_tile * TILE;
        while (first_open < stop_tile * TILE && limits[first_open] == -INFINITY) first_open++;
        if (first_open == stop_tile * TILE) continue;
        const long start = first_panel + task % n_ranges * panels_per_task;
        for (long panel = start; panel < min(start + panels_per_task, (long)stop_panel); panel++)
            for (long tile = first_tile; tile < stop_tile; tile++) {
                floats tile_scores[TILE][VECTORS];
                score_tile(query_words, query_units, tile, words, units, norms, panel, n_words,
                           tile_scores);
                ints passed = 0;
                // Padding comes last, so its NaN hides nothing.
                UNROLLED(t, TILE)
                    passed |=
                        least_of(tile_scores[t][1], tile_scores[t][0]) <= limits[tile * TILE + t];
                if (__builtin_expect(!any(passed), 1)) continue;

                float spilled[TILE][PANEL];
                UNROLLED(t, TILE)
                    UNROLLED(v, VECTORS) store_lanes(tile_scores[t][v], v, spilled[t]);
                uint hits_of[TILE], with_hits = 0;
                UNROLLED(t, TILE) {
                    hits_of[t] = lanes_at_most(spilled[t], limits[tile * TILE + t]);
                    with_hits |= (hits_of[t] != 0) << t;
                }
                for (; with_hits; with_hits &= with_hits - 1) {
                    const int t = __builtin_ctz(with_hits);
                    const long query = tile * TILE + t;
                    int slot = atomic_add(counts + query, __builtin_popcount(hits_of[t]));
                    for (uint hits = hits_of[t]; hits; hits &= hits - 1) {
                        const int lane = __builtin_ctz(hits);
                        put_candidate(lists, query, slot++, spilled[t][lane], panel * PANEL + lane);
                    }
                }
            }
    }
}
