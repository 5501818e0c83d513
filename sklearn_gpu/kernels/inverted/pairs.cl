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

// The same distances but for their last digits, from y's lists of each feature's rows and values.
// A list names no row twice, and lists take turns, so every device adds in one order.
kernel void listed_pairs(global const int* x_starts, global const int* x_features,
                         global const double* x_values, global const double* x_lengths,
                         global const int* y_starts, global const int* y_features,
                         global const double* y_values, global const double* y_lengths,
                         global const int* list_features, global const int* list_starts,
                         global const int* listed_rows, global const double* listed_values,
                         int n_lists, long first_x, long n_x, int n_y, int n_features,
                         global double* distances) {
    for (long i = first_x + GROUP_ID; i < first_x + n_x; i += N_GROUPS) {
        const SparseRow x = row_of(x_starts, x_features, x_values, i);
        global double* sums = distances + i * n_y;
        for (int j = ITEM; j < n_y; j += GROUP) sums[j] = 0;
        sync_group();
        for (int at = 0; at < x.n; at++) {
            const int list = count_below(list_features, n_lists, x.features[at]);
            const bool is_listed = list < n_lists && list_features[list] == x.features[at];
            const int stop = is_listed ? list_starts[list + 1] : 0;
            const double value = x.values[at];
            for (long entry = (long)list_starts[list] + ITEM; entry < stop; entry += GROUP)
                sums[listed_rows[entry]] += SHARED_IN(double, value, listed_values[entry]);
            sync_group();
        }
        const double x_length = x_lengths[i];
        for (int j = ITEM; j < n_y; j += GROUP) {
            const SparseRow y = row_of(y_starts, y_features, y_values, j);
            const double lengths = DIRECTIONS ? 2.0 : x_length + y_lengths[j];
            double key = DIRECTIONS ? key_of_products(sums[j], x_length * y_lengths[j])
                                    : lengths - 2 * sums[j];
            const bool has_cancelled = key < (x.n + y.n + 8) * 0x1p-25 * lengths + 0x1p-960;
            if (has_cancelled) key = sparse_key(x, x_length, y, y_lengths[j], n_features);
            sums[j] = DISTANCE_OF_KEY;
        }
    }
}
