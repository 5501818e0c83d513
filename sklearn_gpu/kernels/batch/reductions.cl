// Reductions by one group, whose items all get the result. A sum is in the order of `reduce.cl`.
//   ROW_CHUNK, SHORTEST_ROW, SUM_LANES  as in `summation.py`

ALWAYS_INLINE double sum_in_turn(global const double* values, long length) {
    double sum = 0;
    IN_ORDER for (long i = 0; i < length; i++) sum += values[i];
    return sum;
}

// It takes fewer than SHORTEST_ROW chunks.
ALWAYS_INLINE double ordered_sum(global const double* values, long length,
                                 global double* chunk_totals, local double* lanes) {
    const long n_chunks = length < SHORTEST_ROW ? 0 : CEIL_DIV(length, ROW_CHUNK);
    sync_group();
    for (long chunk = 0; chunk < n_chunks; chunk++) {
        const long stop = min((chunk + 1) * ROW_CHUNK, length);
        FOR_ITEMS(lane, 0, SUM_LANES) {
            double sum = 0;
#pragma unroll 16
            IN_ORDER for (long i = chunk * ROW_CHUNK + lane; i < stop; i += SUM_LANES) sum +=
                values[i];
            lanes[lane] = sum;
        }
        for (int gap = SUM_LANES / 2; gap > 0; gap /= 2) {
            sync_group();
            FOR_ITEMS(lane, 0, gap) lanes[lane] += lanes[lane + gap];
        }
        if (ITEM == 0) chunk_totals[chunk] = lanes[0];
        sync_group();
    }
    return n_chunks ? sum_in_turn(chunk_totals, n_chunks) : sum_in_turn(values, length);
}

// The place of the first of the greatest values. `scratch` has room for two numbers for each item.
ALWAYS_INLINE long place_of_greatest(global const double* values, long length, long stride,
                                     local double* scratch) {
    local double *greatests = scratch, *places = scratch + GROUP;
    sync_group();
    double greatest = -INFINITY;
    long place = length;
    FOR_ITEMS(i, 0, length)
        if (values[i * stride] > greatest) greatest = values[i * stride], place = i;
    greatests[ITEM] = greatest;
    places[ITEM] = place;
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        sync_group();
        const int other = ITEM + gap;
        if (ITEM < gap && (greatests[other] > greatests[ITEM] ||
                           (greatests[other] == greatests[ITEM] && places[other] < places[ITEM]))) {
            greatests[ITEM] = greatests[other];
            places[ITEM] = places[other];
        }
    }
    sync_group();
    return places[0];
}

ALWAYS_INLINE int total_of(int own, local int* total) {
    sync_group();
    if (ITEM == 0) *total = 0;
    sync_group();
    if (own) count_in_group(total, own);
    sync_group();
    return *total;
}
