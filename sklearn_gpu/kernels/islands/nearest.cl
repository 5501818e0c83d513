// The steps around the screen in a search for the k nearest. A group takes a query.
//
// A query's best so far are distinct rows, measured and in order. Its cutoff is the root of a key
// that k rows don't exceed. A count above the room means that the query is given up.

#define GREATEST_VALUE 1e150
#define ALL_TIE -1  // In place of the number of best, for a query without a direction.

// Measures the listed rows, and keeps the k best of them and of the `size` in the buffer.
ALWAYS_INLINE int keep_best(global const x_t* query, global const y_t* rows, int n_features,
                            global const int* listed, int count, int k, BUFFER(key_t) keys,
                            BUFFER(int) ids, int size, int capacity) {
    for (int start = 0; start < count; start += capacity - k) {
        const Direction direction = shared_direction(query, n_features);
        const int n_new = min(count - start, capacity - k);
        for (int i = ITEM; i < n_new; i += GROUP) ids[size + i] = listed[start + i];
        sync_group();
        FOR_EACH_PAIR(i, n_new) {
            const double key =
                shared_key(direction, query, rows + (long)ids[size + i] * n_features, n_features);
            if (ITEM % SHARERS == 0) keys[size + i] = key_of(key);
        }
        sync_group();
        sort_buffer(keys, ids, size + n_new);
        size = min(size + n_new, k);
    }
    return size;
}

#if LOCAL_CAPACITY
#define DECLARE_BUFFER                \
    local key_t keys[LOCAL_CAPACITY]; \
    local int ids[LOCAL_CAPACITY]
#else
#define DECLARE_BUFFER                                       \
    global key_t* keys = scratch_keys + GROUP_ID * capacity; \
    global int* ids = scratch_ids + GROUP_ID * capacity
#endif

// Takes a first cutoff from a few rows of the block that is surely nearest, among those of k rows.
kernel void start_search(global const x_t* queries, long n_queries, global const y_t* rows,
                         int n_features, int k, global key_t* scratch_keys, global int* scratch_ids,
                         int capacity, global double* cutoffs, global int* counts, int room,
                         global int* n_best, global const int* centres, global const double* radii,
                         global const int* starts, int n_blocks, global const int* order,
                         int n_first, double blur, global int* tallies, global int* visits) {
    DECLARE_BUFFER;
    local double gaps[MOST_BLOCKS];
    local int nearest;  // A block, under the high bits of its farthest point's distance.
    for (long query = GROUP_ID; query < n_queries; query += N_GROUPS) {
        global const x_t* own = queries + query * n_features;
        sync_group();
        if (ITEM == 0) nearest = INT_MAX;
        measure_centres(own, rows, n_features, centres, n_blocks, gaps);
        int least = INT_MAX;
        for (int block = ITEM; block < n_blocks; block += GROUP) {
            const int high_word = as_long(gaps[block] + radii[block]) >> 32 & INT_MAX;
            if (starts[block + 1] - starts[block] >= k)
                least = min(least, (high_word & -MOST_BLOCKS) | block);
        }
        for (int j = ITEM; j < n_features; j += GROUP)
            if (!(fabs((double)READ_VALUE(own, j)) <= GREATEST_VALUE)) least = -1;
        if (least < INT_MAX) atomic_min(&nearest, least);
        sync_group();
        const bool is_valid = nearest >= 0, all_tie = !shared_direction(own, n_features).exists;
        const bool searches = is_valid && !all_tie, is_found = searches && nearest < INT_MAX;
        const int block = is_found ? nearest % MOST_BLOCKS : 0;
        const int count = is_found ? min(n_first, starts[block + 1] - starts[block]) : 0;
        keep_best(own, rows, n_features, order + starts[block], count, k, keys, ids, 0, capacity);
        const double cutoff = is_found ? sqrt(value_of(keys[k - 1])) : searches ? INFINITY : NAN;
        list_visits(query, cutoff, gaps, radii, starts, n_blocks, n_features, blur, tallies,
                    visits);
        if (ITEM == 0) {
            cutoffs[query] = cutoff;
            counts[query] = is_valid ? 0 : room + 1;
            n_best[query] = all_tie ? ALL_TIE : 0;
        }
    }
}

// Empties each list into the query's best, and lowers its cutoff.
kernel void refine(global const x_t* queries, long n_queries, global const y_t* rows,
                   int n_features, int k, global key_t* scratch_keys, global int* scratch_ids,
                   int capacity, global double* cutoffs, global int* counts, int room,
                   global int* n_best, global const int* listed, global double* best_keys,
                   global int* best_rows) {
    DECLARE_BUFFER;
    for (long query = GROUP_ID; query < n_queries; query += N_GROUPS) {
        const bool overflowed = counts[query] > room;
        const int count = overflowed ? 0 : counts[query];
        int size = count ? n_best[query] : 0;
        sync_group();
        for (int i = ITEM; i < size; i += GROUP) {
            keys[i] = key_of(best_keys[query * k + i]);
            ids[i] = best_rows[query * k + i];
        }
        size = keep_best(queries + query * n_features, rows, n_features, listed + query * room,
                         count, k, keys, ids, size, capacity);
        for (int i = ITEM; i < size; i += GROUP) {
            best_keys[query * k + i] = value_of(keys[i]);
            best_rows[query * k + i] = ids[i];
        }
        if (ITEM == 0 && overflowed) cutoffs[query] = NAN;
        if (ITEM == 0 && count) {
            if (size == k) cutoffs[query] = fmin(cutoffs[query], sqrt(value_of(keys[k - 1])));
            counts[query] = 0;
            n_best[query] = size;
        }
    }
}
