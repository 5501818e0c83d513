// Halves nodes by quickselect.

ALWAYS_INLINE void halve(global const y_t* rows, int n_features, global ulong* keys, int n_keys,
                         long node_size) {
    const int middle = node_size / 2;
    if (n_keys <= middle) return;
    global const y_t* column = rows + widest_axis(rows, n_features, keys, n_keys, node_size);
    const double origin = column[row_of(keys[n_keys / 2]) * n_features];
    for (int i = 0; i < n_keys; i++)
        keys[i] = key_along(column, n_features, origin, row_of(keys[i]));
    uint random = keys[0];
    for (int start = 0, stop = n_keys; start < middle && middle < stop;) {
        const int place = partition(keys, start, stop, &random);
        start = place < middle ? place + 1 : start;
        stop = place < middle ? stop : place;
    }
}

// Cuts each node into parts of last_size. It goes depth first, which stays in the cache.
kernel void split_nodes(global const y_t* rows, long n_rows, int n_features, long node_size,
                        long last_size, global ulong* keys) {
    for (long first = GROUP_ID * node_size; first < n_rows; first += N_GROUPS * node_size) {
        const long stop = min(n_rows, first + node_size);
        for (long start = first; start < stop; start += 2 * last_size)
            for (long size = start > first ? start & -start : node_size; size > last_size;
                 size /= 2)
                halve(rows, n_features, keys + start, min(size, stop - start), size);
    }
}
