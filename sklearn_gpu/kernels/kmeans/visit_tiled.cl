// A group visits a block. As on a CPU, a rough distance rules out most of the trials.

#define VISIT_SCRATCH ((BLOCK + 1) * TRIALS)  // The padding puts the trials in different banks.

// Returns a bit for each trial that may be nearer to a row than `known`.
ALWAYS_INLINE int trials_within(Visit v, global const x_t* x, double known) {
    if (DIRECTIONS || !v.n_trials) return -1;
    x_t sums[TRIALS] = {0};
#pragma unroll 4
    for (int j = 0; j < v.n_features; j++) {
        const x_t value = x[j];
        UNROLLED(t, TRIALS) {
            const x_t gap = value - v.pairs[(j / 2 * (long)TRIALS + t) * 2 + j % 2];
            sums[t] = fma(gap, gap, sums[t]);
        }
    }
    const x_t limit = rough_limit(known, v.n_features);
    int may_win = 0;
    UNROLLED(t, TRIALS) may_win |= (sums[t] <= limit) << t;
    return may_win;
}

ALWAYS_INLINE void visit_block(Visit v, long block, local double* potentials) {
    const long start = max(block * BLOCK - v.first_row, (long)0);
    const int size = min((block + 1) * BLOCK - v.first_row, v.n_rows) - start;
    sync_group();
    for (int i = ITEM; i < size; i += GROUP) {
        const long row = start + i;
        global const x_t* x = v.rows + row * v.n_features;
        if (v.centre_masks[row] & v.centre_bit)
            v.nearest[row] = pair_key(x, v.centre, v.n_features);
        const double known = v.nearest[row];
        int mask = 0;
        const double weight = v.weights[row * v.weight_stride];
        for (int t = 0; t < v.n_trials; t++) potentials[t * (BLOCK + 1) + i] = weight * known;
        for (int left = trials_within(v, x, known) & (1 << v.n_trials) - 1; left;
             left &= left - 1) {
            const int t = popcount(~left & left - 1);
            const double distance = pair_key(x, v.trials + (long)t * v.n_features, v.n_features);
            if (distance >= known) continue;
            potentials[t * (BLOCK + 1) + i] = weight * distance;
            mask |= 1 << t;
        }
        if (v.n_trials) v.masks[row] = mask;
    }
    sync_group();
    for (int t = ITEM; t < v.n_trials; t += GROUP) {
        double sum = block * BLOCK < v.first_row ? v.totals[t * v.n_blocks + block] : 0;
#pragma unroll 16
        IN_ORDER for (int i = 0; i < size; i++) sum += potentials[t * (BLOCK + 1) + i];
        v.totals[t * v.n_blocks + block] = sum;
    }
}
