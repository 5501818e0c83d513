// Top-k with a buffer. Items append whatever precedes the k-th best so far. When the buffer might
// not take another round, the group thins it to about k, and sorts it only if ties leave too many.
//   LOCAL_CAPACITY  entries of a buffer in local memory, or 0 to use the scratch arrays
//   ROUND           values that the group reads between barriers

#define FEWEST_THINNED 512  // Fewer are sorted as quickly.

#if LOCAL_CAPACITY
#define BUFFER(type) local type*
#else
#define BUFFER(type) global type*
#endif

// A bitonic network whose exchanges all point one way, so that `size` needn't be a power of two.
ALWAYS_INLINE void sort_buffer(BUFFER(key_t) keys, BUFFER(int) ids, int size) {
    for (uint run = 1; run < size; run *= 2)
        for (uint gap = run; gap > 0; gap /= 2) {
            for (uint pair = ITEM; pair < size; pair += GROUP) {
                const uint low = 2 * pair - (pair & (gap - 1));
                if (low >= size) break;
                const uint high = low ^ (gap == run ? 2 * run - 1 : gap);
                if (high >= size) continue;
                const key_t low_key = keys[low], high_key = keys[high];
                const int low_id = ids[low], high_id = ids[high];
                if (precedes(high_key, high_id, low_key, low_id)) {
                    keys[low] = high_key;
                    ids[low] = high_id;
                    keys[high] = low_key;
                    ids[high] = low_id;
                }
            }
            sync_group();
        }
}

// Drops the entries above a key that k or a few more don't exceed, and returns that key.
// `count` becomes the number that are left. With a size of 0, nothing happens.
ALWAYS_INLINE key_t thin_buffer(BUFFER(key_t) keys, BUFFER(int) ids, int size, int k, key_t high,
                                local int* count) {
    key_t low = size ? 0 : high;
    while (low < high) {
        const key_t middle = low + (high - low) / 2;
        sync_group();
        if (ITEM == 0) *count = 0;
        int n_below = 0;
        for (int i = ITEM; i < size; i += GROUP) n_below += keys[i] <= middle;
        sync_group();
        if (n_below) atomic_add(count, n_below);
        sync_group();
        if (*count >= k) high = middle;
        if (*count < k)
            low = middle + 1;
        else if (*count <= k + k / 64)
            low = high;
    }
    for (int start = 0; start < size; start += GROUP) {
        const int i = min(start + ITEM, size - 1), id = ids[i];
        const key_t key = keys[i];
        sync_group();
        if (ITEM == 0 && start == 0) *count = 0;
        sync_group();
        if (start + ITEM < size && key <= high) {
            const int slot = atomic_inc(count);
            keys[slot] = key;
            ids[slot] = id;
        }
        sync_group();
    }
    return high;
}

kernel void select_top(global const value_t* values, global const int* given_ids, int has_ids,
                       global const int* lengths, int has_lengths, long n_rows, int n_columns,
                       int n_parts, int k, global key_t* scratch_keys, global int* scratch_ids,
                       long capacity, global value_t* top_values, global index_t* top_ids) {
#if LOCAL_CAPACITY
    local key_t keys[LOCAL_CAPACITY];
    local int ids[LOCAL_CAPACITY];
#else
    global key_t* keys = scratch_keys + GROUP_ID * capacity;
    global int* ids = scratch_ids + GROUP_ID * capacity;
#endif
    local int n_held;
    for (long task = GROUP_ID; task < n_rows * n_parts; task += N_GROUPS) {
        const Part part = part_of(task, n_parts, n_columns, lengths, has_lengths);
        key_t last_key = LAST_KEY;
        int last_id = NO_ID, size = 0;
        if (ITEM == 0) n_held = 0;
        for (int start = part.start; start < part.stop; start += ROUND) {
            value_t read[ROUND / GROUP];
#pragma unroll
            for (int own = 0; own < ROUND / GROUP; own++)
                read[own] = values[part.offset + min(start + own * GROUP + ITEM, part.stop - 1)];
            sync_group();
#pragma unroll
            for (int own = 0; own < ROUND / GROUP; own++) {
                const int i = start + own * GROUP + ITEM;
                const key_t key = key_of(read[own]);
                if (i >= part.stop || key > last_key) continue;
                const int id = has_ids ? given_ids[part.offset + i] : i;
                if (precedes(key, id, last_key, last_id)) {
                    const int slot = atomic_inc(&n_held);
                    keys[slot] = key;
                    ids[slot] = id;
                }
            }
            sync_group();
            size = n_held;
            const bool is_last = start + ROUND >= part.stop;
            const bool is_full =
                size > capacity - ROUND || (last_key == LAST_KEY && size >= 4L * k);
            const bool thins = (is_full || is_last) && size > max(k, FEWEST_THINNED);
            const key_t highest = thin_buffer(keys, ids, thins ? size : 0, k, last_key, &n_held);
            if (highest < last_key) {
                last_key = highest;
                last_id = NO_ID;
            }
            size = n_held;
            const bool sorts = is_last || (is_full && size > k + k / 2);
            sort_buffer(keys, ids, sorts ? size : 0);
            if (sorts && size > k) {
                size = k;
                last_key = keys[k - 1];
                last_id = ids[k - 1];
                if (ITEM == 0) n_held = k;
            }
        }
        for (int i = ITEM; i < k; i += GROUP) {
            top_values[task * k + i] = value_of(i < size ? keys[i] : LAST_KEY);
            top_ids[task * k + i] = i < size ? ids[i] : NO_ID;
        }
        sync_group();
    }
}
