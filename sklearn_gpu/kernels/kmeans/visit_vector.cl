// A core visits a block, with lanes for each trial. Few trials are nearer to a row than its
// centre is, and a rough distance in the rows' own precision rules out the others.
//   ROWS  rows whose rough distances are taken together, as many as have room in the registers

#define VISIT_SCRATCH 1
#define FETCH_AHEAD 512  // Values past the end of these rows, where fetching starts.

typedef PASTE(x_t, 2) x2;
typedef PASTE(x_t, 8) x8;
typedef PASTE(x_t, 16) x16;

ALWAYS_INLINE x16 add_squared_gaps(x16 sums, x2 pair, x16 trials) {
    const x16 gaps = pair.s0101010101010101 - trials;
    return fma(gaps, gaps, sums);
}

// The squared distances of `n_rows` consecutive rows, at most ROWS, to the trials.
ALWAYS_INLINE void rough_distances(global const x_t* rows, long n_rows, long n_features,
                                   global const x_t* pairs, x8 distances[ROWS]) {
    global const x_t* x[ROWS];
    x16 sums[ROWS];
    UNROLLED(i, ROWS) x[i] = rows + (i < n_rows ? i : 0) * n_features, sums[i] = 0;
    const long n_pairs = n_features / 2;
    for (long p = 0; p < n_pairs; p++) {
        __builtin_prefetch(rows + ROWS * (n_features + 2 * p) + FETCH_AHEAD);
        UNROLLED(i, ROWS) sums[i] = add_squared_gaps(sums[i], vload2(p, x[i]), vload16(p, pairs));
    }
    if (n_features % 2)
        UNROLLED(i, ROWS)
            sums[i] =
                add_squared_gaps(sums[i], (x2)(x[i][n_features - 1], 0), vload16(n_pairs, pairs));
    UNROLLED(i, ROWS) distances[i] = sums[i].even + sums[i].odd;
}

ALWAYS_INLINE uint lanes_at_most(x8 values, x_t limit) {
    const int8 bits = convert_int8(values <= limit) & (int8)(1, 2, 4, 8, 16, 32, 64, 128);
    const int4 halves = bits.lo | bits.hi;
    return halves.s0 | halves.s1 | halves.s2 | halves.s3;
}

ALWAYS_INLINE void visit_block(Visit v, long block, local double* unused) {
    const int n_features = v.n_features;
    const long stop = min((block + 1) * BLOCK - v.first_row, v.n_rows);
    double by_trial[TRIALS] = {0};
    if (block * BLOCK < v.first_row)
        for (int t = 0; t < v.n_trials; t++) by_trial[t] = v.totals[t * v.n_blocks + block];
    double8 sums = vload8(0, by_trial);
    for (long first = max(block * BLOCK - v.first_row, (long)0); first < stop; first += ROWS) {
        x8 rough[ROWS];
        if (DIRECTIONS)
            UNROLLED(i, ROWS) rough[i] = 0;  // It rules none out.
        if (v.n_trials && !DIRECTIONS)
            rough_distances(v.rows + first * n_features, stop - first, n_features, v.pairs, rough);
        for (long row = first; row < min(first + ROWS, stop); row++) {
            global const x_t* x = v.rows + row * n_features;
            if (v.centre_masks[row] & v.centre_bit)
                v.nearest[row] = pair_key(x, v.centre, n_features);
            if (!v.n_trials) continue;
            const double known = v.nearest[row];
            double8 left = known;
            int mask = 0;
            uint may_win = lanes_at_most(rough[row - first], rough_limit(known, n_features));
            for (may_win &= (1 << v.n_trials) - 1; may_win; may_win &= may_win - 1) {
                const long t = __builtin_ctz(may_win);
                const double distance = pair_key(x, v.trials + t * n_features, n_features);
                if (distance >= known) continue;
                left = (long8)(0, 1, 2, 3, 4, 5, 6, 7) == t ? (double8)distance : left;
                mask |= 1 << t;
            }
            v.masks[row] = mask;
            sums += v.weights[row * v.weight_stride] * left;
        }
    }
    for (int t = 0; t < v.n_trials; t++) v.totals[t * v.n_blocks + block] = sums[t];
}
