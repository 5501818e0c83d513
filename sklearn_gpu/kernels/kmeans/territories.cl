// What tells, without reading a row, that a trial centre can't win it.
//
// A row's owner is its nearest centre so far. By the triangle inequality, a trial that is over
// twice as far from the owner as the row is can't be nearer. docs/exactness.md allows for rounding.
// Before the first centre, all distances are infinite, and so outside any territory.

// For each centre and trial, writes the squared distance within which the centre keeps its rows.
// A centre's heartland is the least of those.
kernel void measure_territories(global const x_t* centres, global const int* n_centres,
                                global const y_t* trials, int n_trials, int n_features,
                                global double* territories, global double* heartlands) {
    const long start = share_start(*n_centres), stop = share_stop(*n_centres);
    for (long pair = start * TRIALS + TEAM_ID; pair < stop * TRIALS; pair += N_TEAMS) {
        const long centre = pair / TRIALS, t = pair % TRIALS;
        const double apart = t < n_trials
                                 ? team_squared_distance(centres + centre * n_features,
                                                         trials + t * n_features, n_features)
                                 : INFINITY;
        if (LEADS_TEAM) territories[pair] = apart * (0.25 - 0x1p-22) - 0x1p-1000;
    }
    sync_group();
    for (long centre = start + ITEM; centre < stop; centre += GROUP) {
        double least = INFINITY;
        for (int t = 0; t < TRIALS; t++) least = fmin(least, territories[centre * TRIALS + t]);
        heartlands[centre] = least;
    }
}

// One group runs it.
kernel void add_centre(global const y_t* trials, global const long* winner, int n_features,
                       global x_t* centres, global int* n_centres) {
    global x_t* centre = centres + (long)*n_centres * n_features;
    for (int j = ITEM; j < n_features; j += GROUP) centre[j] = trials[*winner * n_features + j];
    sync_group();
    if (ITEM == 0) *n_centres += 1;
}
