// Labels each row with its nearest centre, by scoring them all.

kernel void assign(global const x_t* rows, long n_rows, global const word_t* words,
                   global const float* units, global const float* norms,
                   global const float* residuals, global const y_t* centre_rows, int n_centres,
                   global const word_t* centre_words, global const float* centre_units,
                   global const float* centre_norms, global const float* extremes, double dot_error,
                   double blur, int n_features, int n_words, global float* scratch,
                   global int* labels, global int* n_changed) {
    const int n_tiles = CEIL_DIV(n_centres, TILE);
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    const Centres centres = {centre_rows, 0,       centre_words, centre_units, centre_norms,
                             n_centres,   n_tiles, n_features,   n_words,      bound};
    const Panel all = {words, units, norms, residuals, 0, rows};
    global float* scores = scratch + GROUP_ID * n_tiles * TILE * PANEL;
    int changed = 0;
    FOR_EACH(i, CEIL_DIV(n_rows, PANEL)) {
        const Panel panel = panel_at(all, i * PANEL, n_rows, &centres);
        int found[PANEL];
        label_panel(&centres, 1, &panel, scores, found, 0);
        changed += replace_labels(found, panel.height, labels + i * PANEL);
    }
    if (changed) atomic_add(n_changed, changed);
}
