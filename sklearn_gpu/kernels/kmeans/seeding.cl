// A step of greedy k-means++: draw trial centres, total what each would leave, keep the best.
//
// A row's potential is its weight times its squared distance to the nearest centre so far. They add
// in row order within blocks of BLOCK rows, wherever the slices end, so every device gets the same
// bits. Per-row arrays start at the slice's first row.
//   BLOCK   rows of a block
//   TRIALS  trial centres that a launch takes

#define OWN_TRIALS CEIL_DIV(TRIALS, GROUP)

kernel void total_blocks(global const x_t* rows, long first_row, long n_rows, int n_features,
                         global const double* weights, long weight_stride,
                         global const double* nearest, global const int* masks,
                         global const y_t* trials, int n_trials, long n_blocks,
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
        const bool resumes = block * BLOCK < first_row;
        double sums[OWN_TRIALS];
        for (int own = 0; own < OWN_TRIALS; own++)
            sums[own] =
                resumes && ITEM + own < n_trials ? totals[(ITEM + own) * n_blocks + block] : 0;
        for (int i = 0; i < size; i++)
#pragma unroll
            for (int own = 0; own < OWN_TRIALS; own++) sums[own] += potentials[i][ITEM + own];
        for (int own = 0; own < OWN_TRIALS && ITEM + own < n_trials; own++)
            totals[(ITEM + own) * n_blocks + block] = sums[own];
    }
}

// Makes the winning trial a centre: lowers the distances and the limits of the rows that it wins.
kernel void keep_trial(global const x_t* rows, long n_rows, int n_features,
                       global const float* norms, global const float* residuals,
                       double residual_ratio, double dot_error, double blur, double scale,
                       global const y_t* trials, global const long* winner,
                       global const int* all_masks, long masks_stride, global double* nearest,
                       global float* limits) {
    const Bound bound = bound_of(dot_error, residual_ratio, INFINITY, blur, n_features);
    global const y_t* centre = trials + *winner * n_features;
    global const int* masks = all_masks + *winner / TRIALS * masks_stride;
    const int bit = 1 << *winner % TRIALS;
    FOR_EACH(row, n_rows) {
        if (!(masks[row] & bit)) continue;
        const double distance = squared_distance(rows + row * n_features, centre, n_features);
        if (distance >= nearest[row]) continue;
        nearest[row] = distance;
        limits[row] =
            limit_for_distance(bound, query_of(norms[row], residuals[row]), sqrt(distance) * scale);
    }
}

// Finds the first of `size` terms at which the running sum reaches the target, and leaves `before`
// as the sum of those before it. If rounding keeps the sum short, the last positive term serves.
#define FIND_TERM(found, size, TERM)                                    \
    long found = 0;                                                     \
    {                                                                   \
        double running = before;                                        \
        for (long i = 0; i < (size) && running < target; i++) {         \
            const double term = TERM;                                   \
            if (term > 0) found = i, before = running, running += term; \
        }                                                               \
    }

#define SEGMENTS 256

// Records the winner's row, then draws the next trials, each row in proportion to its potential.
// One group runs it.
kernel void draw_trials(global const double* all_totals, long n_blocks, global const long* winner,
                        global const double* weights, long weight_stride,
                        global const double* nearest, long n_rows, global const double* uniforms,
                        int n_trials, global int* trial_rows, global int* kept_row) {
    local double segments[SEGMENTS];
    global const double* totals = all_totals + *winner * n_blocks;
    const long length = CEIL_DIV(n_blocks, SEGMENTS), n_segments = CEIL_DIV(n_blocks, length);
    if (ITEM == 0) *kept_row = trial_rows[*winner];
    for (int segment = ITEM; segment < n_segments; segment += GROUP) {
        double sum = 0;
        for (long i = segment * length; i < min((segment + 1) * length, n_blocks); i++)
            sum += totals[i];
        segments[segment] = sum;
    }
    sync_group();
    for (int t = ITEM; t < n_trials; t += GROUP) {
        double potential = 0, before = 0;
        for (int segment = 0; segment < n_segments; segment++) potential += segments[segment];
        const double target = uniforms[t] * potential;
        FIND_TERM(segment, n_segments, segments[i])
        const long first_block = segment * length;
        FIND_TERM(block, min(length, n_blocks - first_block), totals[first_block + i])
        const long first = (first_block + block) * BLOCK;
        FIND_TERM(row, min((long)BLOCK, n_rows - first),
                  weights[(first + i) * weight_stride] * nearest[first + i])
        trial_rows[t] = first + row;
    }
}
