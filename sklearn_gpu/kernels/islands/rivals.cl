// A block's *rivals* are the centres of k-means that may be nearest to one of its rows. Each block
// has room for `capacity` of them. docs/exactness.md has the proof.

// A group takes a block. Its centres' keys are `distances` times `to_key`.
kernel void list_rivals(global const double* distances, double to_key, int n_centres,
                        global const double* radii, int n_features, double blur, int capacity,
                        global int* numbers, global int* counts, global float* extremes) {
    local int least_word, count;
    const long block = GROUP_ID;
    global const double* own = distances + block * n_centres;
    if (ITEM == 0) {
        least_word = INT_MAX;
        count = 0;
        extremes[2 * block] = extremes[2 * block + 1] = 0;
    }
    double least = INFINITY;
    for (int centre = ITEM; centre < n_centres; centre += GROUP) least = fmin(least, own[centre]);
    sync_group();
    atomic_min(&least_word, (int)(as_long(least) >> 32));  // High words order as integers.
    sync_group();
    const double growth = 1 + (n_features + 8) * 0x1p-50, margin = radii[block] + 3 * blur;
    const double cutoff =
        (sqrt(as_double((long)(least_word + 1) << 32) * to_key) + margin) * growth;
    for (int centre = ITEM; centre < n_centres; centre += GROUP)
        if (sqrt(own[centre] * to_key) <= (cutoff + margin) * growth)
            numbers[block * capacity + atomic_inc(&count)] = centre;
    sync_group();
    if (ITEM == 0) counts[block] = count;
}

// A block's greatest norm is infinite if a rival is beyond the range of its frame.
kernel void pack_rivals(global const x_t* centres, int n_features, global const int* numbers,
                        global const int* counts, long n_blocks, int capacity,
                        global const double* origins, global const double* scales, int n_words,
                        global word_t* words, global float* units, global float* norms,
                        global float* residuals, global float* extremes) {
    FOR_EACH_TEAM(position, n_blocks * capacity) {
        const long block = position / capacity, rank = position % capacity;
        if (rank >= counts[block]) {
            if (LEADS_TEAM && rank < CEIL_DIV(counts[block], TILE) * TILE) {
                units[position] = 1;
                norms[position] = NAN;
            }
            continue;
        }
        Extremes seen = {0, 0};
        const double squares =
            pack_row(centres + (long)numbers[position] * n_features, n_features,
                     origins + block * n_features, scales[block], false, position, n_words, words,
                     units, norms, residuals + position, &seen);
        if (squares > GREATEST_NORM * GREATEST_NORM) seen.norm = INFINITY;
        if (LEADS_TEAM) publish(seen, extremes + 2 * block);
    }
}

// A group takes a block, and cuts it at each multiple of `step`. A task is (block, start, stop).
kernel void cut_blocks(global const int* starts, global const int* first_tasks, long step,
                       global int* tasks) {
    const long block = GROUP_ID, start = starts[block], stop = starts[block + 1];
    for (long task = first_tasks[block] + ITEM; task < first_tasks[block + 1]; task += GROUP) {
        const long cut = (start / step + task - first_tasks[block]) * step;
        tasks[3 * task] = block;
        tasks[3 * task + 1] = max(start, cut);
        tasks[3 * task + 2] = min(stop, cut + step);
    }
}

// `found` has the labels by position.
kernel void spread_labels(global const int* found, global const int* positions, long n_rows,
                          global int* labels, global int* n_changed) {
    local int changed;
    if (ITEM == 0) changed = 0;
    sync_group();
    int own = 0;
    FOR_EACH(row, n_rows) {
        const int label = found[positions[row]];
        own += label != labels[row];
        labels[row] = label;
    }
    if (own) atomic_add(&changed, own);
    sync_group();
    if (ITEM == 0 && changed) atomic_add(n_changed, changed);
}
