// Starts a radius search of blocks, whose cutoffs are given. A group takes a query.

kernel void start_search(global const x_t* queries, long n_queries, global const y_t* rows,
                         int n_features, global const double* cutoffs, global int* counts,
                         global const int* centres, global const double* radii,
                         global const int* starts, int n_blocks, double blur, global int* tallies,
                         global int* visits) {
    local double gaps[MOST_BLOCKS];
    for (long query = GROUP_ID; query < n_queries; query += N_GROUPS) {
        measure_centres(queries + query * n_features, rows, n_features, centres, n_blocks, gaps);
        list_visits(query, cutoffs[query], gaps, radii, starts, n_blocks, n_features, blur, tallies,
                    visits);
        if (ITEM == 0) counts[query] = 0;
    }
}
