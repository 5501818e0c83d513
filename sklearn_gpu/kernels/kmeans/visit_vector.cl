// The step of `visit_tiled.cl`, with a lane for each trial. Few trials are nearer to a row than its
// centre is, and a rough distance in the rows' own precision rules out the others.

typedef PASTE(x_t, 16) x16;

ALWAYS_INLINE x16 add_pairs(x16 a, x16 b) { return (x16)(a.even, b.even) + (x16)(a.odd, b.odd); }

// Lower bounds on the squared distances, from whole vectors of features. No term is negative, so
// rounding adds less than (d + 16) 2^-23 of a sum, and underflow less than 2^-126 for each term.
ALWAYS_INLINE double8 least_distances(global const x_t* x, global const y_t* const* trials, int n,
                                      int d) {
    x16 s[TRIALS] = {0};
    for (int j = 0; j + 16 <= d; j += 16) {
        __builtin_prefetch(x + 8 * d + j);
        const x16 values = vload16(0, x + j);
#pragma unroll
        for (int t = 0; t < n; t++) {
            const x16 gaps = values - vload16(0, trials[t] + j);
            s[t] = fma(gaps, gaps, s[t]);
        }
    }
    const x16 halves = add_pairs(add_pairs(add_pairs(s[0], s[1]), add_pairs(s[2], s[3])),
                                 add_pairs(add_pairs(s[4], s[5]), add_pairs(s[6], s[7])));
    const double8 sums = convert_double8(halves.even + halves.odd);
    const double8 finite = sums == INFINITY ? FLT_MAX : sums;
    return finite * (1 - (d + 16) * 0x1p-23) - d * 0x1p-126;
}

kernel void visit_rows(global const x_t* rows, long first_row, long n_rows, int n_features,
                       global const double* weights, long weight_stride, global double* nearest,
                       global const y_t* centre, global const int* centre_masks, int centre_bit,
                       global const y_t* trials, int n_trials, global int* masks, long n_blocks,
                       global double* totals) {
    global const y_t* lanes[TRIALS];
    for (int t = 0; t < TRIALS; t++) lanes[t] = trials + (t < n_trials ? (long)t * n_features : 0);
    const long n_touched = (first_row + n_rows - 1) / BLOCK - first_row / BLOCK + 1;
    FOR_EACH(task, n_touched) {
        const long block = first_row / BLOCK + task;
        const long stop = min((block + 1) * BLOCK - first_row, n_rows);
        double by_trial[TRIALS] = {0};
        if (block * BLOCK < first_row)
            for (int t = 0; t < n_trials; t++) by_trial[t] = totals[t * n_blocks + block];
        double8 sums = vload8(0, by_trial);
        for (long row = max(block * BLOCK - first_row, (long)0); row < stop; row++) {
            global const x_t* x = rows + row * n_features;
            if (centre_masks[row] & centre_bit)
                nearest[row] = squared_distance(x, centre, n_features);
            if (!n_trials) continue;
            const double known = nearest[row];
            double8 left = known;
            int mask = 0;
            const long8 may_win =
                known >= (n_trials <= 4 ? least_distances(x, lanes, 4, n_features)
                                        : least_distances(x, lanes, TRIALS, n_features));
            const long4 halves = n_trials <= 4 ? may_win.lo : may_win.lo | may_win.hi;
            if (halves.s0 | halves.s1 | halves.s2 | halves.s3)
                for (int t = 0; t < n_trials; t++) {
                    if (!may_win[t]) continue;
                    const double distance = squared_distance(x, lanes[t], n_features);
                    if (distance < known) left[t] = distance, mask |= 1 << t;
                }
            masks[row] = mask;
            sums += weights[row * weight_stride] * left;
        }
        for (int t = 0; t < n_trials; t++) totals[t * n_blocks + block] = sums[t];
    }
}
