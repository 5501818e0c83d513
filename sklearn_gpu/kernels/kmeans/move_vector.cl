// Moves the rows whose label changed from one cluster's sums to another's. Each group has its own
// copy of the sums.

#define STRIDE 16  // Labels that one comparison can find unchanged.

kernel void move_rows(global const x_t* rows, long n_rows, int n_features,
                      global const double* weights, long weight_stride, double marker,
                      global const int* labels, global int* counted, int bottom, int n_limbs,
                      int n_copies, long copy_size, global long* all_sums,
                      global const double* unread) {
    global long* sums = all_sums + GROUP_ID * copy_size;
    const long cluster_size = n_limbs * (n_features + 1L), stop = share_stop(n_rows);
    for (long start = share_start(n_rows); start < stop; start += STRIDE) {
        uint moved = 0;
        if (start + STRIDE <= stop) {
#pragma unroll
            for (int i = 0; i < STRIDE; i++)
                moved |= (labels[start + i] != counted[start + i]) << i;
        } else {
            for (int i = 0; start + i < stop; i++)
                moved |= (labels[start + i] != counted[start + i]) << i;
        }
        for (; moved; moved &= moved - 1) {
            const long i = start + __builtin_ctz(moved);
            move_row(rows + i * n_features, weights[i * weight_stride], marker, n_features, bottom,
                     n_limbs, sums + max(counted[i], 0) * cluster_size,
                     sums + labels[i] * cluster_size, counted[i] >= 0);
            counted[i] = labels[i];
        }
    }
}
