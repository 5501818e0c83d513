// Rounds a row to words, in the layout of screen/pack_tiled.cl.

ALWAYS_INLINE Rounded round_row(Shifted row, double squared_length, bool stored,
                                global word_t* panel, int lane, int n_words) {
    double peak = 0;
    for (int j = TEAM_RANK; j < row.n_features; j += TEAM) peak = fmax(peak, fabs(shifted(row, j)));
#if TEAM > 1
    for (int gap = 1; gap < TEAM; gap *= 2)
        peak = fmax(peak, __shfl_xor_sync(TEAM_LANES, peak, gap));
#endif
    const double unit = stored ? unit_for_peak(peak) : 1, inverse = 1 / unit;
    Rounded rounded = {(float)unit, 0, 0};
    for (int word = TEAM_RANK; word < n_words; word += TEAM) {
        double codes[FEATURES_PER_WORD];
        UNROLLED(i, FEATURES_PER_WORD) {
            const double exact = stored ? shifted(row, word * FEATURES_PER_WORD + i) : 0;
            const double value = (codes[i] = code_of(exact * inverse)) * unit;
            rounded.squared_norm += value * value;
            rounded.squared_residual += (exact - value) * (exact - value);
        }
        panel[(long)word * PANEL + lane] = word_of(codes);
    }
    return rounded;
}
