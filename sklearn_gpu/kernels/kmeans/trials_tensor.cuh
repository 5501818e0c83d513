// Sets bit t of a row's mask if trial centre t may be nearer to it than any centre so far.
// Memory bounds this, so it doesn't matter that the trials fill little of their tile.

static_assert(TRIALS == 8, "A batch of trials is two of each thread's columns.");

kernel void screen_trials(global const word_t* words, global const float* units, long n_rows,
                          global const float* limits, global const word_t* trial_words,
                          global const float* trial_units, global const float* trial_norms,
                          int n_trials, int n_words, global int* masks, long masks_stride) {
    const long n_panels = CEIL_DIV(n_rows, PANEL), first_panel = share_start(n_panels);
    const Panels own = Panels{words, units}.range(first_panel, share_stop(n_panels), n_words);
    const Panels trials = {trial_words, trial_units, trial_norms, 1};
    stream_scores<SCREENED / 4>(own, trials, n_words, -2, [&](int panel, int, Scores& scores) {
        UNROLLED(half, 2) {
            const long row = (first_panel + panel) * PANEL + OWN_QUERY(half);
            int mask = 0;
            UNROLLED(i, SCREENED / 4) mask |= (scores.at(half, i) <= limits[row]) << OWN_COLUMN(i);
            UNROLLED(round, 2) mask |= __shfl_xor_sync(ALL_LANES, mask, 1 << round);
            const int batch = ITEM % 4;
            if (batch < SCREENED / TRIALS)
                masks[batch * masks_stride + row] = mask >> batch * TRIALS & (1 << TRIALS) - 1;
        }
    });
}
