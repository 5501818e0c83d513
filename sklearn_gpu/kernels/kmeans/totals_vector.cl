// Totals the potentials that each trial would leave, by block. The eight trials are a vector.

// Below eight features, squared_distance adds in order. Doing so for all the trials at once is
// faster than branching on a mask.
ALWAYS_INLINE double8 narrow_distances(global const x_t* row, const double8* columns,
                                       int n_features) {
    double8 distances = 0;
#pragma unroll
    for (int j = 0; j < 7; j++) {
        if (j == n_features) break;
        const double8 gaps = (double)row[j] - columns[j];
        distances += gaps * gaps;
    }
    return distances;
}

// Infinity for the trials that the mask leaves out.
ALWAYS_INLINE double8 masked_distances(global const x_t* row, global const y_t* trials,
                                       int n_features, uint mask) {
    double8 distances = INFINITY;
    for (; mask; mask &= mask - 1) {
        const long t = __builtin_ctz(mask);
        const double distance = pair_key(row, trials + t * n_features, n_features);
        distances = (long8)(0, 1, 2, 3, 4, 5, 6, 7) == t ? (double8)distance : distances;
    }
    return distances;
}

kernel void total_blocks(global const x_t* rows, long n_rows, int n_features,
                         global const double* weights, long weight_stride,
                         global const double* nearest, global const int* masks,
                         global const y_t* trials, int n_trials, long n_blocks,
                         global double* totals) {
    const bool is_narrow = n_features < 8 && !DIRECTIONS;
    double8 columns[7];
    double lanes[TRIALS];
#pragma nounroll
    for (int j = 0; is_narrow && j < n_features; j++) {
        for (int t = 0; t < TRIALS; t++) lanes[t] = trials[min(t, n_trials - 1) * n_features + j];
        columns[j] = vload8(0, lanes);
    }
    FOR_EACH(block, n_blocks) {
        const long stop = min((block + 1) * BLOCK, n_rows);
        double8 sums = 0;
        for (long row = block * BLOCK; row < stop; row += RUN) {
            const int size = min(stop - row, (long)RUN);
            global const double* own_weights = weights + row * weight_stride;
            uint left = challenged_in_run(rows, n_rows, n_features, masks, row, -1);
            if (!left) {
                for (int i = 0; i < size; i++)
                    sums += own_weights[i * weight_stride] * nearest[row + i];
                continue;
            }
            double8 least[RUN];
            for (int i = 0; i < size; i++) least[i] = nearest[row + i];
            for (; left; left &= left - 1) {
                const int i = lowest_bit(left);
                global const x_t* values = rows + (row + i) * n_features;
                const double8 distances =
                    is_narrow ? narrow_distances(values, columns, n_features)
                              : masked_distances(values, trials, n_features, masks[row + i]);
                least[i] = distances < least[i] ? distances : least[i];
            }
            for (int i = 0; i < size; i++) sums += own_weights[i * weight_stride] * least[i];
        }
        vstore8(sums, 0, lanes);
        for (int t = 0; t < n_trials; t++) totals[t * n_blocks + block] = lanes[t];
    }
}
