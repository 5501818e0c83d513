// Selects the entries of each query's list that lie within its radius, and keeps their order.
//
// A list is a row of `keys`: whole, with each column standing for that row, or else as long as
// `lengths` says, with `ids` naming the rows. A task takes SEGMENT entries. It first counts, and
// when the counts have become offsets, it copies.
//   key_t, SEGMENT
//   DISTANCE_OF_KEY  an expression of `key`

ALWAYS_INLINE double distance_of(double key) { return DISTANCE_OF_KEY; }

kernel void select_within(global const key_t* keys, long n_queries, long width, int is_ragged,
                          global const int* ids, global const int* lengths, long first_row,
                          global const double* radii, global const long* own_rows, int copies,
                          global long* tallies, global double* distances, global long* indices) {
    const long n_segments = CEIL_DIV(width, SEGMENT);
    FOR_EACH(task, n_queries * n_segments) {
        const long query = task / n_segments, start = task % n_segments * SEGMENT;
        const long length = !is_ragged ? width : lengths[query] <= width ? lengths[query] : 0;
        const long stop = min(start + SEGMENT, length), own = own_rows[query];
        const double radius = radii[query];
#define ROW(i) (first_row + (is_ragged ? ids[query * width + (i)] : (i)))
        // No branch depends on a distance: in a full radius, a CPU would mispredict half of them.
        if (!copies) {
            long count = 0;
            for (long i = start; i < stop; i++)
                count += (distance_of(keys[query * width + i]) <= radius) & (ROW(i) != own);
            tallies[task] = count;
            continue;
        }
        for (long i = start, slot = tallies[task], end = tallies[task + 1]; slot < end; i++) {
            const double distance = distance_of(keys[query * width + i]);
            const bool is_within = (distance <= radius) & (ROW(i) != own);
            if (GROUP == 1 || is_within) {
                distances[slot] = distance;
                indices[slot] = ROW(i);
            }
            slot += is_within;
        }
    }
}
