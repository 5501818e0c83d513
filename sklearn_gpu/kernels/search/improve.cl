// Improving each query's k nearest so far with a later slice of rows, through one screening.

// Only a row nearer than the k-th so far can matter.
kernel void start_lists(global const float* query_norms, global const float* query_residuals,
                        global const double* best_keys, int k, double scale, long n_queries,
                        long n_padded, int n_features, global const float* extremes,
                        double dot_error, double blur, global float* limits, global int* counts,
                        global int* n_overflowed) {
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    FOR_EACH(query, n_padded) {
        if (query == 0) *n_overflowed = 0;
        counts[query] = 0;
        limits[query] = -INFINITY;
        // For a query without a direction, whose norm is NaN, the first rows stay the nearest.
        if (query >= n_queries || query_norms[query] != query_norms[query]) continue;
        const Query described = query_of(query_norms[query], query_residuals[query]);
        const double radius = sqrt(best_keys[query * k + k - 1]);
        limits[query] = limit_for_distance(bound, described, radius * scale);
    }
}

// Re-scores the candidates, and inserts each in order of distance and index.
kernel void insert(global const x_t* queries, long n_queries, global const y_t* rows, long n_rows,
                   int n_features, long step, long first_row, global const int* counts,
                   global const int* positions, int capacity, int k, global double* best_keys,
                   global long* best_indices, global int* overflowed, global int* n_overflowed) {
    FOR_EACH(query, n_queries) {
        if (counts[query] > capacity) {
            overflowed[atomic_inc(n_overflowed)] = query;
            continue;
        }
        global double* keys = best_keys + query * k;
        global long* indices = best_indices + query * k;
        if (counts[query] == 0) continue;
        global const x_t* x = queries + query * n_features;
        const Direction of_x = direction_of_x(x, n_features);
        for (int i = 0; i < counts[query]; i++) {
            const long row = positions[query * capacity + i] * step % n_rows;
            const long index = first_row + row;
            const double key = key_from(of_x, x, rows + row * n_features, n_features);
            int place = k;
            for (; place > 0; place--) {
                const double before = keys[place - 1];
                if (before < key || (before == key && indices[place - 1] < index)) break;
                if (place < k) keys[place] = before, indices[place] = indices[place - 1];
            }
            if (place < k) keys[place] = key, indices[place] = index;
        }
    }
}
