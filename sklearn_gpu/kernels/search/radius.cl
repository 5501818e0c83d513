// The steps around the screen in a radius search, whose limits are known from the start.

kernel void start_lists(global const float* query_norms, global const float* query_residuals,
                        global const double* radii, double scale, long n_queries, long n_padded,
                        int n_features, global const float* extremes, double dot_error, double blur,
                        global float* limits, global int* counts) {
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    FOR_EACH(query, n_padded) {
        counts[query] = 0;
        limits[query] = -INFINITY;
        if (query >= n_queries) continue;
        // A query without a direction, whose norm is NaN, has every row in its ball or none.
        const bool is_directed = query_norms[query] == query_norms[query];
        if (!is_directed && radii[query] * radii[query] < KEY_WITHOUT_DIRECTION) continue;
        const Query described = query_of(query_norms[query], query_residuals[query]);
        limits[query] = limit_for_distance(bound, described, radii[query] * scale);
    }
}

// Replaces positions by ascending row numbers, and computes their keys. Marking the
// rows in a bitmap and reading it back sorts them in time that is small beside the screen's.
kernel void rescore(global const x_t* queries, long n_queries, global const y_t* rows, long n_rows,
                    int n_features, long step, global const int* counts, global int* all_positions,
                    int capacity, global uint* bitmaps, global double* distances) {
    local int n_marked[GROUP];
    const int n_words = CEIL_DIV(n_rows, 32), share = CEIL_DIV(n_words, GROUP);
    const int start = min(ITEM * share, n_words), stop = min(start + share, n_words);
    global uint* bitmap = bitmaps + GROUP_ID * n_words;
    for (int word = start; word < stop; word++) bitmap[word] = 0;
    for (long query = share_start(n_queries); query < share_stop(n_queries); query++) {
        const int count = counts[query] <= capacity ? counts[query] : 0;
        global int* positions = all_positions + query * capacity;
        sync_group();
        for (int i = ITEM; i < count; i += GROUP) {
            const int row = positions[i] * step % n_rows;
#if GROUP == 1
            bitmap[row / 32] |= 1u << row % 32;
#else
            atomic_or(bitmap + row / 32, 1u << row % 32);
#endif
        }
        int slot = 0;
#if GROUP > 1
        sync_group();
        int n_own = 0;
        for (int word = start; word < stop; word++) n_own += popcount(bitmap[word]);
        n_marked[ITEM] = n_own;
        sync_group();
        for (int item = 0; item < ITEM && n_own; item++) slot += n_marked[item];
#endif
        for (int word = start; word < stop; word++) {
            if (!bitmap[word]) continue;
            for (uint bits = bitmap[word]; bits; bits &= bits - 1)
                positions[slot++] = 32 * word + popcount(~bits & (bits - 1));
            bitmap[word] = 0;
        }
        sync_group();
        global const x_t* x = queries + query * n_features;
        const Direction of_x = team_direction_of_x(x, n_features);
        for (int i = ITEM; i < count; i += GROUP) {
#if GROUP == 1
            global const y_t* later = rows + (long)positions[min(i + 4, count - 1)] * n_features;
            for (int j = 0; j < min(n_features, 256); j += 64 / sizeof(y_t))
                __builtin_prefetch(later + j);
#endif
            distances[query * capacity + i] =
                key_from(of_x, x, rows + (long)positions[i] * n_features, n_features);
        }
    }
}
