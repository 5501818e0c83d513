// Starts a radius search of blocks, whose cutoffs are given. A group takes a query.

kernel void start_search(global const x_t* queries, long n_queries, global const y_t* rows,
                         int n_features, global const double* cutoffs, global int* counts,
                         global const int* centres, global const double* radii,
                         global const int* starts, int n_blocks, double blur, global int* tallies,
                         global int* visits) {
    local double gaps[MOST_BLOCKS];
    for (long query = GROUP_ID; query < n_queries; query += N_GROUPS) {
        measure_centres(queries + query * n_features, rows, n_features, centres, n_blocks, gaps);
        // A query without a direction has every row in its ball or none.
        const bool has_none = !direction_of_x(queries + query * n_features, n_features).exists &&
                              cutoffs[query] * cutoffs[query] < KEY_WITHOUT_DIRECTION;
        list_visits(query, has_none ? (double)NAN : cutoffs[query], gaps, radii, starts, n_blocks,
                    n_features, blur, tallies, visits);
        if (ITEM == 0) counts[query] = 0;
    }
}
