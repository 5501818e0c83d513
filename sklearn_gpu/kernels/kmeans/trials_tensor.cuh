// Sets bit t of a row's mask if trial centre t may be nearer to it than any centre so far.
// Memory bounds this, so it doesn't matter that the trials fill little of their tile.

static_assert(TRIALS == 8, "The trials are each thread's first two columns.");

kernel void screen_trials(global const word_t* words, global const float* units, long n_rows,
                          global const float* limits, global const word_t* trial_words,
                          global const float* trial_units, global const float* trial_norms,
                          int n_trials, int n_words, global int* masks) {
    const long first_panel = share_start(CEIL_DIV(n_rows, PANEL));
    const auto row_at = [&](int panel, int place) { return (first_panel + panel) * PANEL + place; };
    float own_units[2], own_limits[2];
    stream_products(
        share_stop(CEIL_DIV(n_rows, PANEL)) - first_panel, 1, n_words, trial_words, trial_units,
        trial_norms, [&](int panel) { return pieces_of(words, n_words, row_at(panel, ITEM % PANEL)); },
        [&](int panel) {
            UNROLLED(half, 2) {
                own_units[half] = units[row_at(panel, OWN_QUERY(half))];
                own_limits[half] = limits[row_at(panel, OWN_QUERY(half))];
            }
        },
        [&](int panel, int, Products& products) {
            products.to_scores<2>({-2 * own_units[0], -2 * own_units[1]});
            UNROLLED(half, 2) {
                int mask = 0;
                UNROLLED(i, 2) mask |= (products.at(half, i) <= own_limits[half]) << OWN_COLUMN(i);
                UNROLLED(round, 2) mask |= __shfl_xor_sync(ALL_LANES, mask, 1 << round);
                if (ITEM % 4 == 0) masks[row_at(panel, OWN_QUERY(half))] = mask;
            }
        });
}
