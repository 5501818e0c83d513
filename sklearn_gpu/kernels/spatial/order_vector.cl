// Halves nodes by quickselect.

// Moves the keys below a pivot to the front of [start, stop), and returns the pivot's place.
ALWAYS_INLINE int partition(global ulong* keys, int start, int stop, uint* random) {
    // Drawn at random, because rows often come sorted or in a pattern.
    int places[3];
    for (int i = 0; i < 3; i++) {
        *random = *random * 1664525u + 1013904223u;
        places[i] = start + (int)((ulong)*random * (stop - start) >> 32);
    }
    const ulong a = keys[places[0]], b = keys[places[1]], c = keys[places[2]];
    const ulong pivot = max(min(a, b), min(max(a, b), c));
    keys[pivot == a ? places[0] : pivot == b ? places[1] : places[2]] = keys[stop - 1];
    long n_below = start;
    for (long i = start; i < stop - 1; i++) {
        const ulong key = keys[i];
        keys[i] = keys[n_below];
        keys[n_below] = key;
        n_below += key < pivot;
    }
    keys[stop - 1] = keys[n_below];
    keys[n_below] = pivot;
    return n_below;
}

ALWAYS_INLINE void halve(global const y_t* rows, int n_features, global ulong* keys, int n_keys,
                         long node_size) {
    const int middle = node_size / 2;
    if (n_keys <= middle) return;
    global const y_t* column = rows + widest_axis(rows, n_features, keys, n_keys, node_size);
    const double origin = READ_VALUE(column, row_of(keys[n_keys / 2]) * n_features);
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
