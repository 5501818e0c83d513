// Quicksort's step, for one item, on keys that are all different.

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
