// What k-means on the sphere adds. A y_t is a mean, in float64.

// Writes the two factors that make each row's unit vector. The second is 0 if it has none.
kernel void find_scalings(global const x_t* rows, long n_rows, int n_features,
                          global double* scalings) {
    for (long row = share_start(n_rows) + TEAM_ID; row < share_stop(n_rows); row += N_TEAMS) {
        const Direction direction = team_direction_of_x(rows + row * n_features, n_features);
        if (!LEADS_TEAM) continue;
        scalings[2 * row] = direction.scale;
        scalings[2 * row + 1] = direction.inverse_length;
    }
}

// Makes unit vectors of the centres. One that has no direction gets the first axis.
kernel void put_on_sphere(global x_t* centres, long n_clusters, int n_features) {
    for (long i = share_start(n_clusters) + TEAM_ID; i < share_stop(n_clusters); i += N_TEAMS) {
        global x_t* centre = centres + i * n_features;
        const Direction direction = team_direction_of_x(centre, n_features);
        sync_team();
        for (int j = ITEM % TEAM; j < n_features; j += TEAM)
            centre[j] = !direction.exists && j == 0 ? 1 : coordinate(direction, centre[j]);
    }
}

// Moves each centre to its mean's direction, if that has one. Squared shifts replace the means.
kernel void scale_centres(global double* means, long n_clusters, int n_features,
                          global x_t* centres) {
    for (long i = share_start(n_clusters) + TEAM_ID; i < share_stop(n_clusters); i += N_TEAMS) {
        const Direction direction = team_direction_of_y(means + i * n_features, n_features);
        sync_team();
        for (long j = i * n_features + ITEM % TEAM; j < (i + 1) * n_features; j += TEAM) {
            const x_t value = direction.exists ? (x_t)coordinate(direction, means[j]) : centres[j];
            means[j] = squared_gap(value, centres[j]);
            centres[j] = value;
        }
    }
}
