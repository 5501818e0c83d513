// Sets bit t of a row's mask if trial centre t may be nearer to it than any centre so far.

kernel void screen_trials(global const word_t* words, global const float* units, long n_rows,
                          global const float* limits, global const word_t* trial_words,
                          global const float* trial_units, global const float* trial_norms,
                          int n_trials, int n_words, global int* masks) {
    FOR_EACH(panel, CEIL_DIV(n_rows, PANEL)) {
        const long first = panel * PANEL;
        ints mask[VECTORS];
        UNROLLED(v, VECTORS) mask[v] = 0;
        for (int start = 0; start < n_trials; start += TILE) {
            ints dots[TILE][VECTORS];
            multiply_tile(trial_words + (long)start * n_words, words + first * n_words, n_words,
                          dots);
            UNROLLED(t, TILE)
                UNROLLED(v, VECTORS) {
                    const floats score =
                        score_of(dots[t][v], trial_units[start + t], trial_norms[start + t],
                                 -2 * load_lanes(v, units + first));
                    mask[v] |= (score <= load_lanes(v, limits + first)) & (1 << (start + t));
                }
        }
        UNROLLED(v, VECTORS) store_lanes(mask[v], v, masks + first);
    }
}
