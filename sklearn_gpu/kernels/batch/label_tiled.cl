// An item ranks the centres for a row. Returns how many labels it changed.

#define TILE 8

ALWAYS_INLINE int label_rows(Problem p, bool is_first) {
    const Range own = own_rows(p);
    const float drift = greatest_drift(p);
    int n_changed = 0;
    FOR_ITEMS(row, own.start, own.stop) {
        if (!is_first && still_leads(p, row, drift)) continue;
        x_t least = INFINITY, second = INFINITY;
        int label = 0;
        for (int first = 0; first < p.n_clusters; first += TILE) {
            x_t sums[TILE] = {0};
            for (int j = 0; j < p.n_features; j++)
#pragma unroll
                for (int t = 0; t < TILE; t++) {
                    const x_t gap =
                        row_of(p, row)[j] - centre_of(p, min(first + t, p.n_clusters - 1))[j];
                    sums[t] = fma(gap, gap, sums[t]);
                }
#pragma unroll
            for (int t = 0; t < TILE; t++) {
                if (first + t >= p.n_clusters) continue;
                second = fmin(second, fmax(least, sums[t]));
                if (sums[t] < least) least = sums[t], label = first + t;
            }
        }
        n_changed += relabel(p, row, least, second, label) | is_first;
    }
    return n_changed;
}
