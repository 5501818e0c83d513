// Multiplies the pairs of a band once, and lists each for whichever of its rows' limits it passes.

kernel void screen_band(global const word_t* words, global const float* units,
                        global const float* norms, global const float* limits, int n_words,
                        int n_panels, int first_offset, int stop_offset, int panels_per_task,
                        global int* counts, global float* scores, global int* positions,
                        int capacity) {
    local float shared[2 * DEPTH * PANEL];
    const Candidates lists = {counts, scores, positions, capacity};
    const BandTask task = band_task(n_panels, first_offset, stop_offset, panels_per_task);
    for (int panel = task.start; panel < task.stop; panel++) {
        float dots[OWN][OWN], row_norms[OWN], row_limits[OWN];
        multiply_panels(panel_at(words, units, (long)task.own * PANEL, n_words),
                        panel_at(words, units, (long)panel * PANEL, n_words), n_words, shared,
                        dots);
        UNROLLED(j, OWN) {
            const int row = panel * PANEL + OWN_ROW(ACROSS, j);
            row_norms[j] = norms[row];
            row_limits[j] = panel == task.own ? NAN : limits[row];  // Its pairs come twice.
        }
        UNROLLED(i, OWN) {
            const int query = task.own * PANEL + OWN_ROW(DOWN, i);
            const float norm = norms[query], limit = limits[query];
            bool any_passes = false;
            UNROLLED(j, OWN)
                any_passes |= (score_of(dots[i][j], row_norms[j]) <= limit) |
                              (score_of(dots[i][j], norm) <= row_limits[j]);
            if (!any_passes) continue;
            UNROLLED(j, OWN) {
                const int row = panel * PANEL + OWN_ROW(ACROSS, j);
                const float for_query = score_of(dots[i][j], row_norms[j]);
                const float for_row = score_of(dots[i][j], norm);
                if (for_query <= limit) add_candidate(lists, query, for_query, row);
                if (for_row <= row_limits[j]) add_candidate(lists, row, for_row, query);
            }
        }
    }
}
