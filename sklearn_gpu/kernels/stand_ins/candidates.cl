// The steps after a search of stand-ins, whose own keys are squared distances.
//   point_key_t

ALWAYS_INLINE double key_of_pair(global const double* c, global const x_t* x, global const y_t* y,
                                 int n_features) {
    global const y_t* rows[LANES];
    UNROLLED(lane, LANES) rows[lane] = y;
    double keys[LANES];
    rescore_lanes(c, x, rows, 1, n_features, keys);
    return keys[0];
}

ALWAYS_INLINE double squared_reach(global const double* c, double margin, double key) {
    const double reach = reach_of(c, margin, key);
    return reach * reach;
}

// With a `width`, each query has so many pairs. Otherwise `owners` has each pair's query.
kernel void rescore(global const double* c, global const x_t* x, global const y_t* y,
                    int n_features, long first, long n_pairs, int width, global const int* owners,
                    global const long* rows, global double* keys, global int* ids) {
    FOR_EACH(i, n_pairs) {
        const long pair = first + i, query = width ? pair / width : owners[pair];
        keys[pair] =
            key_of_pair(c, x + query * n_features, y + rows[pair] * n_features, n_features);
        ids[pair] = rows[pair];
    }
}

// Lists the queries whose last candidate is within reach of their k-th key, so that other rows may
// be. If that candidate is at NaN, those others are too, and come after it by their numbers.
kernel void certify(global const double* c, global const double* margins, long n_queries,
                    global const point_key_t* point_keys, int width, global const double* keys,
                    int k, global int* left, global int* n_left) {
    FOR_EACH(query, n_queries) {
        const double last = point_keys[query * width + width - 1];
        if (last == last && !(last > squared_reach(c, margins[query], keys[query * k + k - 1])))
            left[atomic_inc(n_left)] = query;
    }
}

kernel void widen_radii(global const double* c, global const double* margins, long n_queries,
                        global double* radii) {
    FOR_EACH(query, n_queries) radii[query] = squared_reach(c, margins[query], radii[query]);
}
