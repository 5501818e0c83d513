// Labels each row with its nearest centre. A group takes a panel. The parameters from
// `keeps_scores` to `origins` are a ScoreRecord's.

kernel void assign(global const x_t* rows, long n_rows, global const word_t* words,
                   global const float* units, global const float* norms,
                   global const float* residuals, global const y_t* centres, int n_centres,
                   global const word_t* centre_words, global const float* centre_units,
                   global const float* centre_norms, global const float* extremes, double dot_error,
                   double blur, int n_features, int n_words, global float* scratch,
                   int keeps_scores, global const int* counts, int n_before, global float* scores,
                   int rescores, int is_gathered, global const int* origins,
                   global long* n_measured, global int* labels, global int* n_changed) {
    local float shared[2 * DEPTH * PANEL];
    local double distances[GROUP];
    local int item_labels[GROUP], found[PANEL], undecided[PANEL], n_undecided, changed;
    const long first = GROUP_ID * PANEL;
    if (keeps_scores) {
        n_rows = min(n_rows, (long)counts[0] - n_before);
        n_centres = counts[1];
    }
    if (first >= n_rows) return;
    if (ITEM == 0) {
        n_undecided = 0;
        changed = 0;
    }

    const Rivals rivals = {centre_words, centre_units, centre_norms, n_centres, centres, 0};
    const Best merged =
        find_two_least(panel_at(words, units, first, n_words), rivals, n_words, shared);
    const bool has_row = ITEM < PANEL && first + ITEM < n_rows;
    if (has_row) {
        const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
        const Query query = query_of(norms[first + ITEM], residuals[first + ITEM]);
        found[ITEM] = merged.label;
        const bool is_open = merged.second <= (float)limit_for_score(bound, query, merged.least);
        if (is_open && rescores) undecided[atomic_inc(&n_undecided)] = ITEM;
        if (keeps_scores) {
            global float* kept = scores + 3 * (first + ITEM);
            kept[0] = kept[1] = merged.least;
            kept[2] = is_open ? merged.least : merged.second;
        }
    }
    sync_group();
    for (int i = 0; i < n_undecided; i++) {
        const long row = is_gathered ? origins[first + undecided[i]] : first + undecided[i];
        const int label =
            nearest_centre(rows + row * n_features, rivals, n_features, distances, item_labels);
        if (ITEM == 0) found[undecided[i]] = label;
    }
    sync_group();
    if (has_row && labels[first + ITEM] != found[ITEM]) {
        labels[first + ITEM] = found[ITEM];
        atomic_inc(&changed);
    }
    sync_group();
    if (ITEM == 0 && changed) atomic_add(n_changed, changed);
    if (ITEM == 0 && n_undecided) atom_add(n_measured, (long)n_undecided * n_centres);
}
