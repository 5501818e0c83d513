// Totals the potentials that each trial would leave, by block.
//
// The few pairs of a row and a trial that the masks name are listed, so that teams share them
// evenly. Then an item adds up one trial's potentials.

kernel void total_blocks(global const x_t* rows, long n_rows, int n_features,
                         global const double* weights, long weight_stride,
                         global const double* nearest, global const int* masks,
                         global const y_t* trials, int n_trials, long n_blocks,
                         global double* totals) {
    local double potentials[TRIALS][BLOCK + 1];  // The padding puts the trials in different banks.
    local ushort pairs[BLOCK * TRIALS];
    local int n_pairs;
    if (ITEM == 0) n_pairs = 0;
    for (long block = share_start(n_blocks); block < share_stop(n_blocks); block++) {
        const long start = block * BLOCK;
        const int size = min(n_rows - start, (long)BLOCK);
        sync_group();
        for (int i = ITEM; i < size; i += GROUP) {
            const long row = start + i;
            const int mask = masks[row] & ((1 << n_trials) - 1);
            const double potential = weights[row * weight_stride] * nearest[row];
#pragma unroll
            for (int t = 0; t < TRIALS; t++) potentials[t][i] = potential;
            if (mask == 0) continue;
            int slot = count_in_group(&n_pairs, popcount(mask));
            for (int t = 0; t < n_trials; t++)
                if (mask >> t & 1) pairs[slot++] = i * TRIALS + t;
        }
        sync_group();
        for (int slot = TEAM_ID; slot < n_pairs; slot += N_TEAMS) {
            const long i = pairs[slot] / TRIALS, t = pairs[slot] % TRIALS, row = start + i;
            const double weight = weights[row * weight_stride], known = nearest[row];
            const double distance =
                team_pair_key(rows + row * n_features, trials + t * n_features, n_features);
            if (LEADS_TEAM && distance < known) potentials[t][i] = weight * distance;
        }
        sync_group();
        if (ITEM == 0) n_pairs = 0;
        for (int t = ITEM; t < n_trials; t += GROUP) {
            double sum = 0;
#pragma unroll 16
            IN_ORDER for (int i = 0; i < size; i++) sum += potentials[t][i];
            totals[t * n_blocks + block] = sum;
        }
    }
}
