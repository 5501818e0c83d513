// The two stages that total the rows' squared distances: to their mean, and to their centres.

// Steps 0 and 2 go over the rows. The last multiplies the tolerance by the mean variance.
kernel void scale_tolerance(global const x_t* rows, global const double* weights,
                            global x_t* centres, global int* labels, global long* states,
                            global long* work, const long sizes[9], const long places[16],
                            int n_parts, long first_step, long stop_step) {
    local double lanes[SUM_LANES];
    FOR_OWN_TASKS(task) {
        const Problem p = PROBLEM_OF(task);
        const Sums sums = {ARRAY(p, long, MEAN_SUMS), p.state->plain, 0};
        const Range own = own_rows(p);
        global double* distances = ARRAY(p, double, DISTANCES);
        global x_t* mean = ARRAY(p, x_t, MEAN);
        FOR_STEPS(step) {
            if (is_set_aside(p)) SKIP_STEPS;
            if (step == 0) {
                for (long row = own.start + ITEM / n_movers(p); row < own.stop;
                     row += GROUP / n_movers(p))
                    transfer(p, sums, row, -1, 0);
            } else if (step == 1) {
                FOR_ITEMS(j, 0, p.n_features)
                    mean[j] = mean_of(p, sums, 0, j, weight_of(p, sums, 0));
            } else if (step == 2) {
                const double share = 1.0 / (p.n_rows * p.n_features);
                for (long row = own.start + TEAM_ID; row < own.stop; row += N_TEAMS) {
                    const double distance =
                        team_squared_distance(row_of(p, row), mean, p.n_features);
                    if (LEADS_TEAM) distances[row] = distance * share;
                }
            } else {
                const double variance =
                    ordered_sum(distances, p.n_rows, ARRAY(p, double, CHUNK_TOTALS), lanes);
                if (ITEM == 0) p.state->tolerance *= variance;
            }
        }
    }
}

// Step 0 goes over the rows, and also counts the clusters that have one.
kernel void total_inertia(global const x_t* rows, global const double* weights, global x_t* centres,
                          global int* labels, global long* states, global long* work,
                          const long sizes[9], const long places[16], int n_parts, long first_step,
                          long stop_step) {
    local double lanes[SUM_LANES];
    FOR_OWN_TASKS(task) {
        const Problem p = PROBLEM_OF(task);
        const Range own = own_rows(p);
        global double* distances = ARRAY(p, double, DISTANCES);
        FOR_STEPS(step) {
            if (is_set_aside(p)) SKIP_STEPS;
            if (step == 0) {
                for (long row = own.start + TEAM_ID; row < own.stop; row += N_TEAMS) {
                    const double distance = team_squared_distance(
                        row_of(p, row), centre_of(p, p.labels[row]), p.n_features);
                    if (!LEADS_TEAM) continue;
                    distances[row] = distance * weights_of(p, AS_GIVEN)[row * weight_stride(p)];
                    global int* mark = ARRAY(p, int, MARKS) + p.labels[row];
                    if (!peek(mark) && !atomic_max(mark, 1)) atomic_inc(&p.state->n_found);
                }
            } else {
                const double inertia =
                    ordered_sum(distances, p.n_rows, ARRAY(p, double, CHUNK_TOTALS), lanes);
                if (ITEM == 0) p.state->inertia = inertia;
            }
        }
    }
}
