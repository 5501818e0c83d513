// The rows within each query's radius, by ascending number.

#define SHORT_RUN 12

ALWAYS_INLINE void sort_keys(global ulong* keys, int n_keys) {
    int starts[32], stops[32], n_waiting = 0;  // The longer part waits, so these are enough.
    uint random = n_keys;
    for (int start = 0, stop = n_keys; stop - start > SHORT_RUN || n_waiting;) {
        if (stop - start <= SHORT_RUN) {
            start = starts[--n_waiting];
            stop = stops[n_waiting];
            continue;
        }
        const int place = partition(keys, start, stop, &random);
        const bool front_waits = place - start > stop - place;
        starts[n_waiting] = front_waits ? start : place + 1;
        stops[n_waiting++] = front_waits ? place : stop;
        start = front_waits ? place + 1 : start;
        stop = front_waits ? stop : place;
    }
    for (int next = 1; next < n_keys; next++) {
        const ulong key = keys[next];
        int i = next;
        for (; i > 0 && key < keys[i - 1]; i--) keys[i] = keys[i - 1];
        keys[i] = key;
    }
}

// It first counts, and when the counts have become offsets, it copies. No key above a query's limit
// is within its radius. A budget makes it a trial, as in nearest.cl.
kernel void within_in_tree(global const x_t* queries, global const ulong* order, long n_queries,
                           int batch, global const y_t* leaves, global const int* numbers,
                           global const y_t* boxes, global const int* first_rows, int n_leaves,
                           int n_features, int height, global const double* radii,
                           global const double* limits, global const long* own_rows, int budget,
                           global int* n_measured, int copies, global long* tallies,
                           global double* unsorted, global double* distances,
                           global ulong* indices) {
    double query[MAX_FEATURES], bounds[MAX_HEIGHT][FAN] ALIGNED, keys[LEAF] ALIGNED;
    FOR_EACH_QUERY(task, n_queries, batch) {
        const long number = order[task] & 0xffffffff, own = own_rows[number];
        const long first = copies ? tallies[task] : 0;
        const double radius = radii[number], limit = fmin(limits[number], LAST_KEY);
        for (int j = 0; j < n_features; j++) query[j] = queries[number * n_features + j];

        Walk walk = walk_from_root(boxes, first_rows, n_leaves, n_features, height);
        int n_found = 0;
        for (long leaf; (leaf = next_leaf(&walk, bounds, query, limit, INT_MAX)) >= 0;) {
            measure(query, n_features, leaves + leaf * n_features * LEAF, false, keys);
            for (uint near = keys_at_most(keys, LEAF, limit); near; near &= near - 1) {
                const double distance = distance_of(keys[lowest_bit(near)]);
                const int row = numbers[leaf * LEAF + lowest_bit(near)];
                if (!(distance <= radius) || row == own) continue;
                if (copies) {
                    unsorted[first + n_found] = distance;
                    indices[first + n_found] = (ulong)row << 32 | n_found;
                }
                n_found++;
            }
            if (budget && walk.n_measured > budget) break;
        }

        if (budget) n_measured[number] = walk.n_measured;
        if (!copies) {
            tallies[task] = n_found;
            continue;
        }
        sort_keys(indices + first, n_found);
        for (long i = first; i < first + n_found; i++) {
            distances[i] = unsorted[first + (indices[i] & 0xffffffff)];
            indices[i] >>= 32;
        }
    }
}
