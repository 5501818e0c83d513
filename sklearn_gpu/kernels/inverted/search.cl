// Takes queries through a segment's tiles, until they are done or the group has spent its quota.
//   TILE, FIRST_TILE  the most rows in a tile, and the fewest

// Where a query goes on, having come to `position`. At twice the rows, it is done.
ALWAYS_INLINE int next_position(const Visit* visit, const Segment* y, int position, int n_rows,
                                double least_length) {
    if (position < n_rows) return position;
    const long n_values = (long)visit->x.n + y->longest;
    const double least = least_key_apart(visit->query->length, least_length, n_values, false);
    const int row = y->first_row + (position - n_rows);
    const bool may_matter = precedes(least, row, visit->heap_keys[0], visit->heap_rows[0]);
    return may_matter ? position : 2 * n_rows;
}

// `counts` gets the matches, and the groups that have work left.
kernel void search(global const int* x_starts, global const int* x_features,
                   global const double* x_values, long n_queries, long first_own_row,
                   global int* all_terms, global double* all_queries, global const int* starts,
                   global const int* features, global const double* values,
                   global const double* lengths, global const float* offsets,
                   global const float* head_norms, global const float* columns,
                   global const int* listed_rows, global const float* listed_codes, int first_row,
                   int n_features, int n_columns, int longest, int n_rows, double least_length,
                   int tile, long quota, global double* heap_keys, global int* heap_rows, int k,
                   global int* counts, global int* match_pairs, global double* match_keys,
                   int enough) {
    local Scratch scratch;
    const Segment y = {starts,     features,  values,      lengths,      offsets,
                       head_norms, columns,   listed_rows, listed_codes, first_row,
                       n_features, n_columns, longest};
    const Matches matches = {counts, match_pairs, match_keys, enough};
    global Query* queries = (global Query*)all_queries;
    clear_scratch(&scratch);

    const long stop = share_stop(n_queries);
    long first = share_start(n_queries), i = first, work = 0;
    bool is_block_done = true;
    while (first < stop && work < quota) {
        const int position = queries[i].position;
        sync_group();
        if (position < 2 * n_rows) {
            const int start = position % n_rows;
            // Tiles double at first, since a GPU tightens a limit only between them.
            const int end = min(n_rows, start + clamp(start, FIRST_TILE, tile));
            const Visit visit = {row_of(x_starts, x_features, x_values, i),
                                 queries + i,
                                 (global Term*)all_terms + x_starts[i],
                                 heap_keys + i * k,
                                 heap_rows + i * k,
                                 (int)i,
                                 first_own_row < 0 ? -1 : (int)(first_own_row + i),
                                 k,
                                 start,
                                 end,
                                 position >= n_rows};
            work += visit_tile(&visit, &y, &matches, &scratch);
            if (ITEM == 0)
                queries[i].position =
                    next_position(&visit, &y, position + end - start, n_rows, least_length);
            is_block_done = false;
        }
        sync_group();
        if (++i == min(first + QUERIES_AT_ONCE, stop)) {
            if (is_block_done) first = i;
            i = first;
            is_block_done = true;
        }
    }
    if (ITEM == 0 && first < stop) atomic_inc(counts + 1);
}
