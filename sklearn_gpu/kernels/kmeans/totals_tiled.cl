// Totals the potentials that each trial would leave, by block. An item adds up one trial's.

#define OWN_TRIALS CEIL_DIV(TRIALS, GROUP)

kernel void total_blocks(global const x_t* rows, long n_rows, int n_features,
                         global const double* weights, long weight_stride,
                         global const double* nearest, global const int* masks,
                         global const y_t* trials, int n_trials, long n_blocks,
                         global double* totals) {
    local double potentials[BLOCK][TRIALS];
    for (long block = share_start(n_blocks); block < share_stop(n_blocks); block++) {
        const long start = block * BLOCK;
        const int size = min(n_rows - start, (long)BLOCK);
        sync_group();
        for (int i = ITEM; i < size; i += GROUP) {
            const long row = start + i;
            const double weight = weights[row * weight_stride], known = nearest[row];
#pragma unroll
            for (int t = 0; t < TRIALS; t++) potentials[i][t] = weight * known;
            if (masks[row] == 0) continue;
            for (int t = 0; t < n_trials; t++)
                if (masks[row] >> t & 1) {
                    const double distance = squared_distance(
                        rows + row * n_features, trials + (long)t * n_features, n_features);
                    if (distance < known) potentials[i][t] = weight * distance;
                }
        }
        sync_group();
        if (ITEM >= n_trials) continue;
        double sums[OWN_TRIALS] = {0};
        for (int i = 0; i < size; i++)
#pragma unroll
            for (int own = 0; own < OWN_TRIALS; own++) sums[own] += potentials[i][ITEM + own];
        for (int own = 0; own < OWN_TRIALS && ITEM + own < n_trials; own++)
            totals[(ITEM + own) * n_blocks + block] = sums[own];
    }
}
