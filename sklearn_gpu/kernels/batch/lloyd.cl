// Lloyd's algorithm, with the rules of `algorithms/kmeans/fit.py` and `lloyd.py`.
//
// An iteration's three steps move the centres, conclude, and label the rows. Several groups can
// share the first and the last, which a GPU has `label_step.cl` for. Iteration 0 starts at its
// second step, and only labels. A form gives `begin_labelling`, `follow_centres` and `label_rows`.

#define CENTRE_RUN 32  // A group takes whole runs of centres.

ALWAYS_INLINE int count_empty(Problem p, local int* counter) {
    int n_empty = 0;
    FOR_ITEMS(cluster, 0, p.n_clusters) n_empty += weight_of(p, cluster_sums(p), cluster).high == 0;
    return total_of(n_empty, counter);
}

ALWAYS_INLINE void weigh(Problem p, Range clusters) {
    FOR_ITEMS(cluster, clusters.start, clusters.stop)
        ARRAY(p, Wide, CLUSTER_WEIGHTS)[cluster] = weight_of(p, cluster_sums(p), cluster);
    sync_group();
}

// A cluster without weight goes to the heaviest one's mean.
ALWAYS_INLINE void move_centres(Problem p, Range clusters, long heaviest) {
    global const Wide* weights = ARRAY(p, Wide, CLUSTER_WEIGHTS);
    const Sums sums = cluster_sums(p);
    FOR_ITEMS(i, clusters.start * p.n_features, clusters.stop * p.n_features) {
        const int own = (int)i / p.n_features, cluster = weights[own].high > 0 ? own : heaviest;
        const x_t mean = weights[cluster].high > 0
                             ? mean_of(p, sums, cluster, i - own * p.n_features, weights[cluster])
                             : p.centres[i];
        const double shift = (double)mean - p.centres[i];
        ARRAY(p, double, SHIFTS)[i] = shift * shift;
        p.centres[i] = mean;
    }
    sync_group();
    follow_centres(p, clusters);
}

// Counts the rows farthest from their centres in the empty clusters. Labels don't change.
ALWAYS_INLINE void fill_empty_clusters(Problem p, local double* scratch) {
    global double* distances = ARRAY(p, double, DISTANCES);
    for (long row = TEAM_ID; row < p.n_rows; row += N_TEAMS) {
        const double distance =
            team_squared_distance(row_of(p, row), centre_of(p, p.labels[row]), p.n_features);
        if (LEADS_TEAM) distances[row] = distance;
    }
    // Otherwise there are fewer distinct rows than clusters.
    const bool fills = distances[place_of_greatest(distances, p.n_rows, 1, scratch)] > 0;
    for (int cluster = 0; fills && cluster < p.n_clusters; cluster++) {
        if (ARRAY(p, Wide, CLUSTER_WEIGHTS)[cluster].high != 0) continue;
        const long row = place_of_greatest(distances, p.n_rows, 1, scratch);
        if (ITEM < n_movers(p)) transfer(p, cluster_sums(p), row, p.labels[row], cluster);
        if (ITEM == 0) distances[row] = -1, ARRAY(p, int, COUNTED)[row] = cluster + 1;
    }
    sync_group();
}

// One group moves the centres if an empty cluster kept the others from it, and judges the
// iteration.
ALWAYS_INLINE void conclude(Problem p, long step, local double* scratch, local int* counter,
                            global int* n_converged) {
    const Range all = {0, p.n_clusters};
    if (count_empty(p, counter)) {
        weigh(p, all);
        fill_empty_clusters(p, scratch);
        weigh(p, all);
        global const double* weights = ARRAY(p, double, CLUSTER_WEIGHTS);
        move_centres(p, all, place_of_greatest(weights, p.n_clusters, 2, scratch));
    }
    const double shift = ordered_sum(ARRAY(p, double, SHIFTS), all.stop * p.n_features,
                                     ARRAY(p, double, CHUNK_TOTALS), scratch);
    if (ITEM == 0) {
        if (p.state->n_changed == 0 || shift <= p.state->tolerance) {
            p.state->last_step = step + 1;
            atomic_inc(n_converged);
        }
        p.state->n_changed = p.state->n_open = 0;
    }
}

kernel void iterate(global const x_t* rows, global const double* weights, global x_t* centres,
                    global int* labels, global long* states, global long* work, const long sizes[9],
                    const long places[16], int n_parts, long first_step, long stop_step,
                    global int* n_converged) {
    local double scratch[SUM_LANES + GROUP];
    local int moved[MOVED_WINDOW], counter;
    FOR_OWN_TASKS(task) {
        const Problem p = PROBLEM_OF(task);
        FOR_STEPS(step) {
            const long last_step = p.state->last_step;
            if (step > last_step) SKIP_STEPS;
            if (step == 1) {
                begin_labelling(p);
            } else if (step % 3 == 0) {
                const Range own = own_range(p, p.n_clusters, CENTRE_RUN);
                if (!count_empty(p, &counter)) {
                    weigh(p, own);
                    move_centres(p, own, 0);
                }
            } else if (step % 3 == 1) {
                conclude(p, step, scratch, &counter, n_converged);
            } else if (GROUP == 1) {
                p.state->n_changed += label_rows(p, step == 2);
                if (step < last_step) count_rows(p, moved, &counter);
            }
        }
    }
}
