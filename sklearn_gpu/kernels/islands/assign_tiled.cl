// Labels the rows of blocks, by position. A task is a block, and where its rows in one panel start
// and stop. A group takes a task.

kernel void label_blocks(global const x_t* rows, global const int* order,
                         global const word_t* words, global const float* units,
                         global const float* norms, global const float* residuals,
                         global const int* tasks, int n_tasks, int first_block,
                         global const double* scales, global const y_t* centres,
                         global const int* numbers, global const int* counts, int capacity,
                         global const word_t* rival_words, global const float* rival_units,
                         global const float* rival_norms, global const float* extremes,
                         double dot_error, double blur, int n_features, int n_words,
                         global int* found) {
    local float shared[2 * DEPTH * PANEL];
    local double distances[GROUP];
    local int item_labels[GROUP], undecided[PANEL], n_undecided;
    global const int* task = tasks + 3 * GROUP_ID;
    const long block = task[0] - first_block, first = block * capacity;
    const long first_row = task[1] / PANEL * PANEL, at = first_row + ITEM;
    const Rivals rivals = {rival_words + first * n_words,
                           rival_units + first,
                           rival_norms + first,
                           counts[block],
                           centres,
                           numbers + first};
    if (ITEM == 0) n_undecided = 0;
    const Best best =
        find_two_least(panel_at(words, units, first_row, n_words), rivals, n_words, shared);
    if (task[1] <= at && at < task[2]) {
        const float greatest_norm = extremes[2 * block + 1];
        const Bound bound = bound_of(dot_error, extremes[2 * block], greatest_norm,
                                     blur * scales[block], n_features);
        const float limit = limit_for_score(bound, query_of(norms[at], residuals[at]), best.least);
        if (rivals.count == 1 || (greatest_norm < INFINITY && best.second > limit))
            found[at] = rivals.numbers[best.label];
        else
            undecided[atomic_inc(&n_undecided)] = at;
    }
    sync_group();
    for (int i = 0; i < n_undecided; i++) {
        global const x_t* row = rows + (long)order[undecided[i]] * n_features;
        const int label = nearest_centre(row, rivals, n_features, distances, item_labels);
        if (ITEM == 0) found[undecided[i]] = label;
    }
}
