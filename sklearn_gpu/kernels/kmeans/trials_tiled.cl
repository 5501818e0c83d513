// Sets bit t of a row's mask if trial centre t may be nearer to it than any centre so far.
// Memory bounds this, so an item simply takes a row.

kernel void screen_trials(global const word_t* words, global const float* units, long n_rows,
                          global const float* limits, global const word_t* trial_words,
                          global const float* trial_units, global const float* trial_norms,
                          int n_trials, int n_words, global int* masks, long masks_stride) {
    for (long i = get_global_id(0); i < n_rows; i += get_global_size(0)) {
        global const float* column = words + i / PANEL * PANEL * n_words + i % PANEL;
        float dots[SCREENED] = {0};
#pragma unroll 8
        for (long word = 0; word < n_words; word++)
            UNROLLED(t, SCREENED)
                dots[t] = fma(column[word * PANEL], trial_words[word * TILE + t], dots[t]);
        int mask = 0;
        UNROLLED(t, SCREENED) mask |= (score_of(dots[t], trial_norms[t]) <= limits[i]) << t;
        UNROLLED(batch, SCREENED / TRIALS)
            masks[batch * masks_stride + i] = mask >> batch * TRIALS & (1 << TRIALS) - 1;
    }
}
