// Rounds a row to float32, in the layout of screen/pack_tiled.cl.

ALWAYS_INLINE Rounded round_row(Shifted row, double squared_length, bool stored,
                                global word_t* panel, int lane, int n_words) {
    Rounded rounded = {1, 0, 0};
    for (int j = TEAM_RANK; j < n_words; j += TEAM) {
        const double exact = stored ? shifted(row, j) : 0;
        const float code = exact;
        panel[(long)j * PANEL + lane] = code;
        rounded.squared_norm += (double)code * code;
        rounded.squared_residual += (exact - code) * (exact - code);
    }
    return rounded;
}
