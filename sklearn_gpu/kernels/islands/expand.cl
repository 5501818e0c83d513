// Writes the k nearest rows, given the k nearest distinct ones, and lists the queries given up.

// How many of a row and its copies have an index below `bound`.
ALWAYS_INLINE int count_below(int bound, int row, global const int* copy_starts,
                              global const int* copies) {
    int low = copy_starts[row], high = copy_starts[row + 1];
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (copies[middle] < bound)
            low = middle + 1;
        else
            high = middle;
    }
    return (row < bound) + low - copy_starts[row];
}

// An item takes one of a query's best. The copies of rows that tie are merged by index.
kernel void expand(global const double* best_keys, global const int* best_rows,
                   global const int* n_best, long n_queries, int k, int has_copies,
                   global const int* copy_starts, global const int* copies,
                   global const int* counts, int room, int first_query, global double* top_keys,
                   global long* top_rows, global int* overflowed, global int* n_overflowed) {
    FOR_EACH(entry, n_queries * k) {
        const long query = entry / k;
        const int own = entry % k, size = n_best[query];
        if (counts[query] > room && own == 0)
            overflowed[atomic_inc(n_overflowed)] = first_query + query;
        if (size == ALL_TIE) {
            top_keys[entry] = KEY_WITHOUT_DIRECTION;
            top_rows[entry] = own;
        }
        if (counts[query] > room || own >= size) continue;
        global const double* keys = best_keys + query * k;
        global const int* rows = best_rows + query * k;
        if (!has_copies) {
            top_keys[entry] = keys[own];
            top_rows[entry] = rows[own];
            continue;
        }
        int first_tie = 0, n_nearer = 0;
        for (; keys[first_tie] < keys[own] && n_nearer < k; first_tie++)
            n_nearer += 1 + copy_starts[rows[first_tie] + 1] - copy_starts[rows[first_tie]];
        const int first_copy = copy_starts[rows[own]];
        for (int copy = 0; copy <= copy_starts[rows[own] + 1] - first_copy; copy++) {
            const int row = copy ? copies[first_copy + copy - 1] : rows[own];
            int rank = n_nearer + copy;
            for (int tie = first_tie; tie < size && keys[tie] == keys[own] && rank < k; tie++)
                if (tie != own) rank += count_below(row, rows[tie], copy_starts, copies);
            if (rank >= k) break;
            top_keys[query * k + rank] = keys[own];
            top_rows[query * k + rank] = row;
        }
    }
}
