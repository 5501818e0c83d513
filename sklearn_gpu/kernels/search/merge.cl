// Merges sorted lists of neighbours into each query's best so far, by key and then by index.
// Keys are read as their bits, so that a device without float64 runs it too.

// An integer that orders keys as their values do, with NaN last.
ALWAYS_INLINE long rank_of(long bits) {
    const long magnitude = bits & LONG_MAX, infinity = (long)0x7ff << 52;
    return magnitude > infinity ? LONG_MAX : bits < 0 ? -magnitude : magnitude;
}

// List i belongs to query i or, if `are_listed`, to query listed[i]. Its indices count from
// `first_row`. Of a query's k places, n_best are taken.
kernel void merge(global const long* found_keys, global const long* found_indices, long n_lists,
                  long n_found, long first_row, global const int* listed, int are_listed,
                  long n_best, long k, global long* best_keys, global long* best_indices) {
    FOR_EACH(list, n_lists) {
        const long query = are_listed ? listed[list] : list;
        global long* keys = best_keys + query * k;
        global long* indices = best_indices + query * k;
        long n_old = n_best, n_new = n_found;
        // From the back, so that it can be done in place. Places past the last are dropped.
        while (n_new > 0) {
            const long place = n_old + n_new - 1, last = list * n_found + n_new - 1;
            const long key = found_keys[last], index = first_row + found_indices[last];
            const long rank = rank_of(key), old_rank = n_old ? rank_of(keys[n_old - 1]) : LONG_MIN;
            const bool is_old = old_rank > rank || (old_rank == rank && indices[n_old - 1] > index);
            n_old -= is_old;
            n_new -= !is_old;
            if (place >= k) continue;
            keys[place] = is_old ? keys[n_old] : key;
            indices[place] = is_old ? indices[n_old] : index;
        }
    }
}
