// What the scores decide: a row's nearest centre, and the trials of k-means++ that may win it.

ALWAYS_INLINE int nearest_candidate(Row row, global const float* lows, float limit, int n_centres,
                                    global const int* places, int n_features,
                                    global const uint* bits, global const double* numbers,
                                    int lane_words) {
    int label = 0;
    Range best = {INFINITY, INFINITY};
    for (int i = 0; i < n_centres; i++) {
        if (lows[i] > limit) continue;
        Range range = range_of_key(row, CENTRE(i), places, n_features);
        // While the ranges meet, the wider becomes its key.
        while (range.low < best.high && range.high >= best.low) {
            const bool is_new = range.high - range.low > best.high - best.low;
            const double key = plain_key(row, CENTRE(is_new ? i : label), places, n_features);
            const Range exact = {key, key};
            if (is_new)
                range = exact;
            else
                best = exact;
        }
        if (range.high < best.low) label = i, best = range;
    }
    return label;
}

kernel void assign_rows(global const long* starts, global const int* columns,
                        global const x_t* values, global const double* lengths, long n_rows,
                        global const int* places, global const float* table,
                        global const float* squares, int width, double scale,
                        global float* all_lows, double slack, int n_features,
                        global const uint* bits, global const double* numbers, int lane_words,
                        int n_centres, global int* labels, global int* n_changed) {
    int n_own = 0;
    FOR_EACH(i, n_rows) {
        const Row row = ROW(i);
        const Point point = point_of(row, scale);
        global const float* lows = LOWS_OF(i, row, point);
        const Ranking ranking = ranking_of(lows, width);
        const float limit =
            ranking.least + 2 * (point.share * (point.square + squares[ranking.centre]) + slack);
        const int label = ranking.second > limit
                              ? ranking.centre
                              : nearest_candidate(row, lows, limit, n_centres, places, n_features,
                                                  bits, numbers, lane_words);
        n_own += label != labels[i];
        labels[i] = label;
    }
    if (n_own) atomic_add(n_changed, n_own);
}

// Writes the key to its nearest centre that each trial would leave a row with, as [row][trial].
kernel void try_trials(global const long* starts, global const int* columns,
                       global const x_t* values, global const double* lengths, long n_rows,
                       global const int* places, global const float* table,
                       global const float* squares, int width, double scale, global float* all_lows,
                       double slack, int n_features, global const uint* bits,
                       global const double* numbers, int lane_words, int n_trials,
                       global const double* nearest, global double* keys) {
    FOR_EACH(i, n_rows) {
        const Row row = ROW(i);
        const Point point = point_of(row, scale);
        global const float* lows = LOWS_OF(i, row, point);
        const double known = nearest[i];
        const double limit = known * scale * scale - point.square * (1 - point.share) + slack;
        for (int t = 0; t < n_trials; t++)
            keys[i * n_trials + t] =
                lows[t] > limit ? known
                                : fmin(known, plain_key(row, CENTRE(t), places, n_features));
    }
}

// Totals the potentials that each trial would leave, with the bits of `total_blocks`.
kernel void total_trials(global const double* keys, long n_rows, int n_trials,
                         global const double* weights, long weight_stride, global double* totals) {
    const long n_blocks = CEIL_DIV(n_rows, BLOCK);
    FOR_EACH(task, n_blocks * n_trials) {
        const long block = task / n_trials, t = task % n_trials;
        double sum = 0;
        IN_ORDER for (long i = block * BLOCK; i < min((block + 1) * BLOCK, n_rows); i++) sum +=
            weights[i * weight_stride] * keys[i * n_trials + t];
        totals[t * n_blocks + block] = sum;
    }
}

kernel void keep_trial(global const double* keys, long n_rows, int n_trials,
                       global const long* winner, global double* nearest) {
    FOR_EACH(i, n_rows) nearest[i] = keys[i * n_trials + *winner];
}
