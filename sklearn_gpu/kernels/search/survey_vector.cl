// Lists each query's least score in each of the first `n_runs` runs of whole panels.
//
// They are the scores of different rows, so the k-th of them gives a limit. With a few times k runs
// it is nearly that of the k-th among all those rows, and costs no branch and no candidate.

#define LESSER(a, b) ((a) < (b) ? (a) : (b))

ALWAYS_INLINE float least_lane(floats values) {
#if LANES == 16
    const float8 eight = LESSER(values.lo, values.hi);
#elif LANES == 8
    const float8 eight = values;
#else
    const float8 eight = (float8)(values, values);
#endif
    const float4 four = LESSER(eight.lo, eight.hi);
    const float2 two = LESSER(four.lo, four.hi);
    return LESSER(two.x, two.y);
}

kernel void survey(global const word_t* query_words, global const float* query_units,
                   long n_queries, global const word_t* words, global const float* units,
                   global const float* norms, int n_words, int n_runs, int panels_per_run,
                   global int* counts, global float* scores, int capacity) {
    FOR_EACH(tile, CEIL_DIV(n_queries, TILE)) {
        const long first = tile * TILE, height = min(n_queries - first, (long)TILE);
        for (long run = 0, panel = 0; run < n_runs; run++) {
            floats least[TILE];
            UNROLLED(t, TILE) least[t] = INFINITY;
            for (; panel < (run + 1) * panels_per_run; panel++) {
                floats tile_scores[TILE][VECTORS];
                score_tile(query_words, query_units, tile, words, units, norms, panel, n_words,
                           tile_scores);
                UNROLLED(t, TILE)
                    UNROLLED(v, VECTORS) least[t] = least_of(tile_scores[t][v], least[t]);
            }
            UNROLLED(t, TILE)
                if (t < height) scores[(first + t) * capacity + run] = least_lane(least[t]);
        }
        for (int t = 0; t < height; t++) counts[first + t] = n_runs;
    }
}

kernel void empty_lists(long n_queries, global int* counts) {
    FOR_EACH(query, n_queries) counts[query] = 0;
}
