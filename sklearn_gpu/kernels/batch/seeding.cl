// Greedy k-means++. Odd steps try the trials on the rows. Even ones keep the best, and draw anew.

#define MOST_TRIALS 32

ALWAYS_INLINE long n_blocks_of(Problem p) { return CEIL_DIV(p.n_rows, BLOCK); }

ALWAYS_INLINE global x_t* pairs_of(Problem p, int batch) {
    return ARRAY(p, x_t, TRIAL_PAIRS) + batch * CEIL_DIV(p.n_features, 2L) * 2 * TRIALS;
}

// A visit with one batch of the trials. The first batch's also applies centre `kept`, if any.
ALWAYS_INLINE Visit visit_of(Problem p, long kept, int winner, int batch, int n_trials) {
    global int* masks = ARRAY(p, int, MASKS);
    const long first = batch * TRIALS;
    const Visit visit = {p.rows,
                         0,
                         p.n_rows,
                         p.n_features,
                         weights_of(p, FOR_SEEDING),
                         weight_stride(p),
                         ARRAY(p, double, DISTANCES),
                         centre_of(p, max(kept, (long)0)),
                         masks + winner / TRIALS * p.n_rows,
                         kept >= 0 && batch == 0 ? 1 << winner % TRIALS : 0,
                         ARRAY(p, x_t, TRIAL_VALUES) + first * p.n_features,
                         min(n_trials - batch * TRIALS, TRIALS),
                         masks + batch * p.n_rows,
                         n_blocks_of(p),
                         ARRAY(p, double, TOTALS) + first * n_blocks_of(p),
                         pairs_of(p, batch)};
    return visit;
}

ALWAYS_INLINE int n_trials_for(Problem p, long centre) { return centre ? p.n_trials : 1; }

ALWAYS_INLINE void try_trials(Problem p, long centre, local double* scratch) {
    const Range own = own_rows(p), blocks = own_range(p, n_blocks_of(p), 1);
    const int n_trials = n_trials_for(p, centre);
    if (centre == 0)
        FOR_ITEMS(row, own.start, own.stop) ARRAY(p, double, DISTANCES)[row] = INFINITY;
    for (int batch = 0; batch * TRIALS < n_trials; batch++)
        for (long block = blocks.start; block < blocks.stop; block++)
            visit_block(visit_of(p, centre - 1, p.state->winner, batch, n_trials), block, scratch);
}

// Makes the first trial of least potential that centre, and returns its place.
ALWAYS_INLINE int keep_best(Problem p, long centre, local double* scratch) {
    double least = INFINITY;
    int winner = 0;
    for (int t = 0; t < n_trials_for(p, centre); t++) {
        const double potential =
            ordered_sum(ARRAY(p, double, TOTALS) + t * n_blocks_of(p), n_blocks_of(p),
                        ARRAY(p, double, CHUNK_TOTALS), scratch);
        if (potential < least) least = potential, winner = t;
    }
    global const x_t* values = ARRAY(p, x_t, TRIAL_VALUES) + (long)winner * p.n_features;
    FOR_ITEMS(j, 0, p.n_features) centre_of(p, centre)[j] = values[j];
    if (ITEM == 0) p.state->winner = winner;
    sync_group();
    return winner;
}

// The winner takes its rows in the next step. The blocks that the draws land in can't wait for it.
ALWAYS_INLINE void draw(Problem p, long kept, int winner, global const double* uniforms,
                        local double* scratch, local Draw* draws, local int* trial_rows) {
    global const double* totals = ARRAY(p, double, TOTALS) + winner * n_blocks_of(p);
    sum_segments(totals, n_blocks_of(p), scratch);
    FOR_ITEMS(t, 0, p.n_trials) draws[t] = find_block(totals, n_blocks_of(p), scratch, uniforms[t]);
    sync_group();
    const Visit visit = visit_of(p, kept, winner, 0, 0);
    for (int t = 0; t < p.n_trials; t++) visit_block(visit, draws[t].block, scratch);
    FOR_ITEMS(t, 0, p.n_trials)
        trial_rows[t] =
            find_row(draws[t], visit.weights, visit.weight_stride, visit.nearest, p.n_rows);
}

ALWAYS_INLINE void gather_trials(Problem p, local const int* trial_rows, int n_trials) {
    global x_t* values = ARRAY(p, x_t, TRIAL_VALUES);
    sync_group();
    for (int t = 0; t < n_trials; t++)
        FOR_ITEMS(j, 0, p.n_features)
            values[(long)t * p.n_features + j] = row_of(p, trial_rows[t])[j];
    sync_group();
    for (int first = 0; first < n_trials; first += TRIALS)
        pair_up(values + (long)first * p.n_features, n_trials - first, p.n_features,
                pairs_of(p, first / TRIALS));
}

// Each problem has a row of uniforms for each centre after the first.
kernel void seed(global const x_t* rows, global const double* weights, global x_t* centres,
                 global int* labels, global long* states, global long* work, const long sizes[9],
                 const long places[16], int n_parts, long first_step, long stop_step,
                 global const double* uniforms) {
    local double scratch[SUM_LANES + VISIT_SCRATCH];
    local Draw draws[MOST_TRIALS];
    local int trial_rows[MOST_TRIALS];
    FOR_OWN_TASKS(task) {
        const Problem p = PROBLEM_OF(task);
        FOR_STEPS(step) {
            if (is_set_aside(p)) SKIP_STEPS;
            const long centre = step / 2;  // The one that is being chosen.
            if (step % 2) {
                try_trials(p, centre, scratch);
            } else if (centre == 0) {
                long row = p.state->first_row;
                if (row < 0)
                    row = draw_by_weight(weights_of(p, FOR_SEEDING), p.n_rows,
                                         p.state->first_uniform, ARRAY(p, double, TOTALS), scratch);
                if (ITEM == 0) trial_rows[0] = row;
                gather_trials(p, trial_rows, 1);
            } else {
                const int winner = keep_best(p, centre - 1, scratch);
                const long row = p.number * (p.n_clusters - 1) + centre - 1;
                if (centre < p.n_clusters) {
                    draw(p, centre - 1, winner, uniforms + row * p.n_trials, scratch, draws,
                         trial_rows);
                    gather_trials(p, trial_rows, p.n_trials);
                }
            }
        }
    }
}
