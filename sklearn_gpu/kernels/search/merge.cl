// Merges the sorted neighbours from a slice of rows into the best of all rows before it, which win
// ties. List i of `found` belongs to query i or, if `are_listed`, to query listed[i].
kernel void merge(global const double* found_keys, global const long* found_indices, long n_lists,
                  long n_found, long first_row, global const int* listed, int are_listed, long k,
                  global double* best_keys, global long* best_indices) {
    const long n_best = min(first_row, k), n_merged = min(n_best + n_found, k);
    FOR_EACH(list, n_lists) {
        const long query = are_listed ? listed[list] : list;
        global const double* new_keys = found_keys + list * n_found;
        global double* keys = best_keys + query * k;
        global long* indices = best_indices + query * k;
        long n_old = n_best, n_new = n_found;
        // From the back, so that it can be done in place. Places past the last are dropped.
        while (n_new > 0) {
            const long place = n_old + n_new - 1;
            const double key = new_keys[n_new - 1];
            const bool is_old = n_old > 0 && !(keys[n_old - 1] <= key) && !isnan(key);
            n_old -= is_old;
            n_new -= !is_old;
            if (place >= n_merged) continue;
            keys[place] = is_old ? keys[n_old] : key;
            indices[place] =
                is_old ? indices[n_old] : first_row + found_indices[list * n_found + n_new];
        }
    }
}
