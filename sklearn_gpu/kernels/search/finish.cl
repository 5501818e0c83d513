// Turns n_found keys per query into k distances. If n_found is k + 1, query i is row
// first_row + i, and is dropped from its own list. If duplicates pushed it out, the last goes.
kernel void finish(global const key_t* keys, global const long* found, long n_queries, long n_found,
                   long k, long first_row, global double* distances, global long* indices) {
    for (long query = share_start(n_queries); query < share_stop(n_queries); query++) {
        global const long* rows = found + query * n_found;
        long own = n_found > k ? 0 : k;
        while (own < k && rows[own] != first_row + query) own++;
        for (long i = ITEM; i < k; i += GROUP) {
            const double key = keys[query * n_found + i + (i >= own)];
            distances[query * k + i] = DISTANCE_OF_KEY;
            indices[query * k + i] = rows[i + (i >= own)];
        }
    }
}
