// Top-k for a large k, where a heap would be slow: it partitions instead.
// A group's `capacity` entries of scratch take what beats the k-th so far, until they are full.

#define STRIDE 16     // Values that one comparison with the k-th can rule out.
#define SHORT_RUN 12  // Entries that are sorted by insertion.

typedef struct {
    global key_t* keys;
    global int* ids;
} Entries;

ALWAYS_INLINE bool is_before(Entries entries, int i, int j) {
    return precedes(entries.keys[i], entries.ids[i], entries.keys[j], entries.ids[j]);
}

ALWAYS_INLINE void swap(Entries entries, int i, int j) {
    const key_t key = entries.keys[i];
    const int id = entries.ids[i];
    entries.keys[i] = entries.keys[j], entries.ids[i] = entries.ids[j];
    entries.keys[j] = key, entries.ids[j] = id;
}

ALWAYS_INLINE uint flags_before(Entries entries, int first, int count, key_t key, int id) {
    uint flags = 0;
    for (int i = 0; i < count; i++)
        flags |= (uint)precedes(entries.keys[first + i], entries.ids[first + i], key, id) << i;
    return flags;
}

// Returns the pivot's place. It is the median of three from scattered places, so no order is slow.
ALWAYS_INLINE int partition(Entries entries, int first, int stop) {
    const uint draw = (first * 0x9e3779b9u ^ stop) * 0x846ca68bu;
#define DRAWN(turn) first + (int)((draw * (turn)) * (ulong)(stop - first) >> 32)
    const int a = DRAWN(1u), b = DRAWN(0x7feb352du), c = DRAWN(0x2c1b3c6du);
    const bool rises = is_before(entries, a, b);
    swap(entries,
         rises == is_before(entries, b, c)   ? b
         : rises == is_before(entries, a, c) ? c
                                             : a,
         stop - 1);
    const key_t key = entries.keys[stop - 1];
    const int id = entries.ids[stop - 1];
    int place = first;
    // A run is compared first, so that no store's address waits for a comparison.
    for (int start = first; start < stop - 1; start += 32)
        for (uint less = flags_before(entries, start, min(32, stop - 1 - start), key, id); less;
             less &= less - 1)
            swap(entries, start + __builtin_ctz(less), place++);
    swap(entries, place, stop - 1);
    return place;
}

// Brings the k least to the front, with the greatest of them last.
ALWAYS_INLINE void keep_least(Entries entries, int size, int k) {
    for (int first = 0, stop = size; stop - first > 1;) {
        const int place = partition(entries, first, stop);
        if (place <= k - 1) first = place + 1;
        if (place >= k - 1) stop = place;
    }
}

// The shorter side goes first, so at most 31 longer ones wait.
ALWAYS_INLINE void sort(Entries entries, int size) {
    int2 waiting[32] = {(int2)(0, size)};
    for (int n_waiting = 1; n_waiting;) {
        int2 run = waiting[--n_waiting];
        while (run.y - run.x > SHORT_RUN) {
            const int place = partition(entries, run.x, run.y);
            const int2 low = (int2)(run.x, place), high = (int2)(place + 1, run.y);
            const bool is_low_shorter = place - run.x < run.y - place;
            waiting[n_waiting++] = is_low_shorter ? high : low;
            run = is_low_shorter ? low : high;
        }
        for (int i = run.x + 1; i < run.y; i++)
            for (int j = i; j > run.x && is_before(entries, j, j - 1); j--) swap(entries, j, j - 1);
    }
}

kernel void select_top(global const value_t* values, global const int* given_ids, int has_ids,
                       global const int* lengths, int has_lengths, long n_rows, int n_columns,
                       int n_parts, int k, global key_t* scratch_keys, global int* scratch_ids,
                       long capacity, global value_t* top_values, global index_t* top_ids) {
    const Entries entries = {scratch_keys + GROUP_ID * capacity, scratch_ids + GROUP_ID * capacity};
    FOR_EACH(task, n_rows * n_parts) {
        const Part part = part_of(task, n_parts, n_columns, lengths, has_lengths);
        global const value_t* row = values + part.offset;
        key_t last_key = LAST_KEY;
        int size = 0, last_id = NO_ID;
        for (long start = part.start; start < part.stop; start += STRIDE) {
            if (size + STRIDE > capacity) {
                keep_least(entries, size, k);
                size = k, last_key = entries.keys[k - 1], last_id = entries.ids[k - 1];
            }
            const value_t last = value_of(last_key);
            if (start + STRIDE <= part.stop &&
                all(LARGEST ? vload16(0, row + start) < last : vload16(0, row + start) > last))
                continue;
            const int count = min(part.stop - start, (long)STRIDE), first = size;
            for (int i = 0; i < count; i++) {
                entries.keys[first + i] = key_of(row[start + i]);
                entries.ids[first + i] = has_ids ? given_ids[part.offset + start + i] : start + i;
            }
            for (uint less = flags_before(entries, first, count, last_key, last_id); less;
                 less &= less - 1)
                swap(entries, first + __builtin_ctz(less), size++);
        }
        if (size > k) keep_least(entries, size, k);
        sort(entries, size = min(size, k));
        for (int i = 0; i < k; i++) {
            top_values[task * k + i] = value_of(i < size ? entries.keys[i] : LAST_KEY);
            top_ids[task * k + i] = i < size ? entries.ids[i] : NO_ID;
        }
    }
}
