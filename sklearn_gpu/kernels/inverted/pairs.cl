// Every distance between two sets of sparse rows.
//   result_t
//   DISTANCE_OF_KEY  an expression of `key`

kernel void prepare_rows(global const int* starts, global const int* features,
                         global double* values, long n_rows, int n_features,
                         global double* lengths) {
    FOR_EACH(i, n_rows) {
        const SparseRow row = row_of(starts, features, values, i);
        lengths[i] = prepared_length(row, values + starts[i], n_features);
    }
}

kernel void sparse_pairs(global const int* x_starts, global const int* x_features,
                         global const double* x_values, global const double* x_lengths,
                         global const int* y_starts, global const int* y_features,
                         global const double* y_values, global const double* y_lengths,
                         long first_pair, long n_pairs, int n_y, int n_features,
                         global result_t* distances) {
    FOR_EACH(task, n_pairs) {
        const long pair = first_pair + task, i = pair / n_y, j = pair % n_y;
        const double key =
            sparse_key(row_of(x_starts, x_features, x_values, i), x_lengths[i],
                       row_of(y_starts, y_features, y_values, j), y_lengths[j], n_features);
        distances[pair] = DISTANCE_OF_KEY;
    }
}
