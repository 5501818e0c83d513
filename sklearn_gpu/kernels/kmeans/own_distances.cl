// Each row's key to the centre that it is labelled with.
kernel void own_distances(global const x_t* rows, long n_rows, global const y_t* centres,
                          int n_features, global const int* labels, global double* distances) {
    const long stop = share_stop(n_rows);
    long i = share_start(n_rows) + TEAM_ID;
    int label = i < stop ? labels[i] : 0;
    for (; i < stop; i += N_TEAMS) {
        global const y_t* centre = centres + (long)label * n_features;
        const long next = i + N_TEAMS < stop ? i + N_TEAMS : i;
        label = labels[next];
        team_prefetch(rows + next * n_features, n_features);
        const double distance = team_pair_key(rows + i * n_features, centre, n_features);
        if (LEADS_TEAM) distances[i] = distance;
    }
}
