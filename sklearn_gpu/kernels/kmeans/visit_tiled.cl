// A group visits a block, and measures every pair.

#define VISIT_SCRATCH (BLOCK * TRIALS)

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
        for (int t = 0; t < v.n_trials; t++) {
            const double distance = pair_key(x, v.trials + (long)t * v.n_features, v.n_features);
            potentials[i * TRIALS + t] =
                v.weights[row * v.weight_stride] * (distance < known ? distance : known);
            mask |= (distance < known) << t;
        }
        if (v.n_trials) v.masks[row] = mask;
    }
    sync_group();
    for (int t = ITEM; t < v.n_trials; t += GROUP) {
        double sum = block * BLOCK < v.first_row ? v.totals[t * v.n_blocks + block] : 0;
        IN_ORDER for (int i = 0; i < size; i++) sum += potentials[i * TRIALS + t];
        v.totals[t * v.n_blocks + block] = sum;
    }
}
