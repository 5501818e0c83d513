// A step of greedy k-means++: draw trial centres, total what each would leave, keep the best.
//   BLOCK   rows of a block
//   TRIALS  trial centres in a batch, which has a mask for each row
//   SCREENED  those that a screen takes: one batch or two

#define MIN_RESIDENT_GROUPS 4

#if GROUP == 1
#define RUN 16  // Rows whose masks a CPU tests at once. Masks are padded for it.

ALWAYS_INLINE uint challenged_rows(global const int* masks, int trials) {
    const int16 bits =
        (int16)(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768);
    const int16 found = ((vload16(0, masks) & trials) != 0) & bits;
    const int8 halves = found.lo | found.hi;
    const int4 quarters = halves.lo | halves.hi;
    return quarters.s0 | quarters.s1 | quarters.s2 | quarters.s3;
}

// Challenged rows are too scattered for the hardware to fetch them ahead.
ALWAYS_INLINE void fetch_challenged(global const x_t* rows, long n_features,
                                    global const int* masks, int trials) {
    for (uint left = challenged_rows(masks, trials); left; left &= left - 1)
#pragma nounroll
        for (int j = 0; j < min(n_features, 256L); j += 64 / sizeof(x_t))
            __builtin_prefetch(rows + __builtin_ctz(left) * n_features + j);
}

// A bit for each row of a run that one of the trials challenges. It also fetches the next run's.
ALWAYS_INLINE uint challenged_in_run(global const x_t* rows, long n_rows, int n_features,
                                     global const int* masks, long first, int trials) {
    const long next = first + RUN;
    if (n_features >= 8 && next + RUN <= n_rows)
        fetch_challenged(rows + next * n_features, n_features, masks + next, trials);
    return challenged_rows(masks + first, trials) & ((1 << min(n_rows - first, (long)RUN)) - 1);
}
#define lowest_bit __builtin_ctz
#define ROW_OF(run, place) ((run) * RUN + (place))
#elif TEAM > 1
#define RUN 32

// A run's rows lie far apart, since a winner's rows often lie together and would fall to few teams.
#define ROW_OF(run, place) ((run) + (place) * CEIL_DIV(n_rows, RUN))

// The threads of a team share the tests, and all get the bits.
ALWAYS_INLINE uint challenged_in_run(global const x_t*, long n_rows, int, global const int* masks,
                                     long first, int trials) {
    uint own = 0;
#pragma unroll
    for (int start = 0; start < RUN; start += TEAM) {
        const int place = start + ITEM % TEAM;
        const long row = ROW_OF(first / RUN, place);
        own |= (uint)((row < n_rows) & ((masks[row] & trials) != 0)) << place;
    }
#pragma unroll
    for (int gap = 1; gap < TEAM; gap *= 2) own |= __shfl_xor_sync(TEAM_LANES, own, gap);
    return own;
}
#define lowest_bit(bits) (__ffs(bits) - 1)
#else
#define RUN 1
#define challenged_in_run(rows, n_rows, n_features, masks, first, trials) \
    ((masks[first] & trials) != 0)
#define lowest_bit(bits) 0
#define ROW_OF(run, place) (run)
#endif

// Makes the winning trial a centre: lowers the distances and the limits of the rows that it wins.
// If it `tracks_owners`, they get the number of centres before it.
kernel void keep_trial(global const x_t* rows, long n_rows, int n_features,
                       global const float* norms, global const float* residuals,
                       double residual_ratio, double dot_error, double blur, double scale,
                       global const y_t* trials, global const long* winner,
                       global const int* all_masks, long masks_stride, global double* nearest,
                       global float* limits, int tracks_owners, global const int* n_centres,
                       global int* owners) {
    const Bound bound = bound_of(dot_error, residual_ratio, INFINITY, blur, n_features);
    global const y_t* centre = trials + *winner * n_features;
    global const int* masks = all_masks + *winner / TRIALS * masks_stride;
    const int bit = 1 << *winner % TRIALS;
    const long n_runs = CEIL_DIV(n_rows, RUN), stop = share_stop(n_runs);
    for (long run = share_start(n_runs) + TEAM_ID; run < stop; run += N_TEAMS)
        for (uint left = challenged_in_run(rows, n_rows, n_features, masks, run * RUN, bit); left;
             left &= left - 1) {
            const long row = ROW_OF(run, lowest_bit(left));
            const double distance = team_pair_key(rows + row * n_features, centre, n_features);
            if (!LEADS_TEAM || distance >= nearest[row]) continue;
            nearest[row] = distance;
            if (tracks_owners) owners[row] = *n_centres;
            limits[row] = limit_for_distance(bound, query_of(norms[row], residuals[row]),
                                             sqrt(distance) * scale);
        }
}

// Records the winner's row, then draws the next trials, each row in proportion to its potential.
// One group runs it.
kernel void draw_trials(global const double* all_totals, long n_blocks, global const long* winner,
                        global const double* weights, long weight_stride,
                        global const double* nearest, long n_rows, global const double* uniforms,
                        int n_trials, global int* trial_rows, global int* kept_row) {
    local double segments[SEGMENTS];
    global const double* totals = all_totals + *winner * n_blocks;
    if (ITEM == 0) *kept_row = trial_rows[*winner];
    sum_segments(totals, n_blocks, segments);
    for (int t = ITEM; t < n_trials; t += GROUP)
        trial_rows[t] = find_row(find_block(totals, n_blocks, segments, uniforms[t]), weights,
                                 weight_stride, nearest, n_rows);
}
