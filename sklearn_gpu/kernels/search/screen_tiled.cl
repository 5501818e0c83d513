// Scores queries against a range of panels, and lists the pairs that pass the query's limit.
//
// A task is one tile of queries. Neighbouring tasks read the same panels, which then stay in cache.

kernel void screen(global const word_t* query_words, global const float* query_units,
                   global const float* limits, int n_tiles, int tiles_per_task,
                   global const word_t* words, global const float* units, global const float* norms,
                   int n_words, int first_panel, int stop_panel, int panels_per_task,
                   global int* counts, global float* scores, global int* positions, int capacity) {
    local float shared[2 * DEPTH * PANEL];
    const Candidates lists = {counts, scores, positions, capacity};
    const long first_query = GROUP_ID % n_tiles * TILE;
    const long start = first_panel + GROUP_ID / n_tiles * panels_per_task;
    bool has_queries = false;  // With few queries, most items have only padding.
    UNROLLED(i, OWN) has_queries |= limits[first_query + OWN_ROW(DOWN, i)] > -INFINITY;
    for (long panel = start; panel < min(start + panels_per_task, (long)stop_panel); panel++) {
        float dots[OWN][OWN], own_norms[OWN];
        multiply_if(has_queries, panel_at(query_words, query_units, first_query, n_words),
                    panel_at(words, units, panel * PANEL, n_words), n_words, shared, dots);
        UNROLLED(j, OWN) own_norms[j] = norms[panel * PANEL + OWN_ROW(ACROSS, j)];
        UNROLLED(i, OWN) {
            const long query = first_query + OWN_ROW(DOWN, i);
            const float limit = limits[query];
            float least = INFINITY;
            UNROLLED(j, OWN) least = fmin(least, score_of(dots[i][j], own_norms[j]));
            if (least > limit) continue;
            UNROLLED(j, OWN) {
                const float score = score_of(dots[i][j], own_norms[j]);
                if (score <= limit)
                    add_candidate(lists, query, score, panel * PANEL + OWN_ROW(ACROSS, j));
            }
        }
    }
}
