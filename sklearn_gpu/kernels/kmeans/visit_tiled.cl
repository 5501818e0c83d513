// A step of k-means++ on rows that pass by once: packing them would cost more than a screen saves.
// It gives the bits of `total_blocks`. Per-row arrays start at the slice's first row.
//   BLOCK   rows of a block
//   TRIALS  trial centres that a launch takes

// The last step's winner, `centre`, first takes the rows whose `centre_masks` have `centre_bit`.
// Then `masks` get a bit for each trial that would take the row.
kernel void visit_rows(global const x_t* rows, long first_row, long n_rows, int n_features,
                       global const double* weights, long weight_stride, global double* nearest,
                       global const y_t* centre, global const int* centre_masks, int centre_bit,
                       global const y_t* trials, int n_trials, global int* masks, long n_blocks,
                       global double* totals) {
    local double potentials[BLOCK][TRIALS];
    const long n_touched = (first_row + n_rows - 1) / BLOCK - first_row / BLOCK + 1;
    for (long task = share_start(n_touched); task < share_stop(n_touched); task++) {
        const long block = first_row / BLOCK + task;
        const long start = max(block * BLOCK - first_row, (long)0);
        const int size = min((block + 1) * BLOCK - first_row, n_rows) - start;
        sync_group();
        for (int i = ITEM; i < size; i += GROUP) {
            const long row = start + i;
            global const x_t* x = rows + row * n_features;
            if (centre_masks[row] & centre_bit)
                nearest[row] = squared_distance(x, centre, n_features);
            const double known = nearest[row];
            int mask = 0;
            for (int t = 0; t < n_trials; t++) {
                const double distance =
                    squared_distance(x, trials + (long)t * n_features, n_features);
                potentials[i][t] =
                    weights[row * weight_stride] * (distance < known ? distance : known);
                mask |= (distance < known) << t;
            }
            if (n_trials) masks[row] = mask;
        }
        sync_group();
        for (int t = ITEM; t < n_trials; t += GROUP) {
            double sum = block * BLOCK < first_row ? totals[t * n_blocks + block] : 0;
            IN_ORDER for (int i = 0; i < size; i++) sum += potentials[i][t];
            totals[t * n_blocks + block] = sum;
        }
    }
}
