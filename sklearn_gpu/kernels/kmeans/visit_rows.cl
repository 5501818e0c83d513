// The kernels of k-means++ for rows that pass by once: packing would cost more than it saves.

kernel void pair_trials(global const y_t* trials, int n_trials, int n_features, global x_t* pairs) {
    pair_up(trials, n_trials, n_features, pairs);
}

kernel void visit_rows(global const x_t* rows, long first_row, long n_rows, int n_features,
                       global const double* weights, long weight_stride, global double* nearest,
                       global const y_t* centre, global const int* centre_masks, int centre_bit,
                       global const y_t* trials, int n_trials, global int* masks, long n_blocks,
                       global double* totals, global const x_t* pairs) {
    local double potentials[VISIT_SCRATCH];
    const Visit visit = {rows,    first_row, n_rows,       n_features, weights, weight_stride,
                         nearest, centre,    centre_masks, centre_bit, trials,  n_trials,
                         masks,   n_blocks,  totals,       pairs};
    const long n_touched = (first_row + n_rows - 1) / BLOCK - first_row / BLOCK + 1;
    for (long task = share_start(n_touched); task < share_stop(n_touched); task++)
        visit_block(visit, first_row / BLOCK + task, potentials);
}
