// Each query's k nearest so far, in a heap that any core may add to.
//
// A limit is read without the lock. It only falls, so an old value merely lets more pairs pass.

ALWAYS_INLINE global key_t* heap_of(global double* keys, long query, int k) {
    return (global key_t*)keys + query * k;
}

// Offers a row and its copies, in the order of their indices, until one is refused.
ALWAYS_INLINE void offer(const Queries* all, long place, int row, double distance) {
    const long query = query_at(all->order, place);
    global key_t* keys = heap_of(all->keys, query, all->room);
    global int* ids = all->ids + query * all->room;
    const key_t key = key_of(distance);
    if (key > __atomic_load_n(keys, __ATOMIC_RELAXED) || all->limits[place] == -INFINITY) return;
    while (__atomic_exchange_n(all->counts + place, 1, __ATOMIC_ACQUIRE)) {
    }
    while (precedes(key, row, keys[0], ids[0])) {
        sift_down(keys, ids, all->room, 0, key, row);
        if (!(row = all->next_copies[row])) break;
    }
    all->limits[place] = limit_for(value_of(keys[0]), all->scale, all->slacks[place], all->growth);
    __atomic_store_n(all->counts + place, 0, __ATOMIC_RELEASE);
}

ALWAYS_INLINE void take_pair(const Queries* all, long place, long position, bool serves_both) {
    const int query = query_at(all->order, place), row = all->order[position];
    const Pair pair = pair_of(all, query, row);
    const double key = key_between(pair.of_x, pair.x, pair.of_y, pair.y, all->n_features);
    offer(all, place, row, key);
    if (serves_both) offer(all, position, query, key);
}

// Sorts each heap where it lies, and lists the queries that aren't valid, or all if a pass has
// tasks left. All rows tie for a query without a direction. In a mutual search, a row's copies get
// its neighbours. `counters` has the tasks that each pass has taken, and the queries that are left.
kernel void finish_heaps(global const int* order, global const int* next_copies, long n_places,
                         global const float* slacks, global const float* limits, int k,
                         global double* all_keys, global int* all_ids, global long* indices,
                         const int n_tasks[2], global int* counters, global int* left) {
    const bool is_cut_short = counters[0] < n_tasks[0] || counters[1] < n_tasks[1];
    FOR_EACH(place, n_places) {
        const long query = query_at(order, place);
        if (query < 0) continue;
        if (is_cut_short || isnan(slacks[place])) {
            left[atomic_inc(counters + 2)] = query;
            continue;
        }
        global key_t* keys = heap_of(all_keys, query, k);
        global int* ids = all_ids + query * k;
        const bool is_tied = limits[place] == -INFINITY;
        for (int last = k - 1; last >= 0; last--) {
            const double key = is_tied ? KEY_WITHOUT_DIRECTION : value_of(keys[0]);
            indices[query * k + last] = is_tied ? last : ids[0];
            sift_down(keys, ids, last, 0, keys[last], ids[last]);
            keys[last] = as_ulong(key);
        }
        for (long copy = IS_MUTUAL ? next_copies[query] : 0; copy; copy = next_copies[copy])
            for (int i = 0; i < k; i++) {
                heap_of(all_keys, copy, k)[i] = keys[i];
                indices[copy * k + i] = indices[query * k + i];
            }
    }
}
