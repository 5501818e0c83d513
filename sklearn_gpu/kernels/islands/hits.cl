// What the forms of the screen share: a visit's limit, and listing its hits.
//   LISTS_COPIES  whether a row's copies are listed with it

typedef struct {
    global const int *order, *copy_starts, *copies;
    global int *counts, *rows;
    int room;
} Lists;

// NaN, which no score passes, if the query has been given up. `squared_length` is before rounding.
ALWAYS_INLINE float limit_of_visit(float norm, float residual, double squared_length, double cutoff,
                                   global const float* extremes, double scale, double dot_error,
                                   double blur, int n_features) {
    if (!(cutoff >= 0)) return NAN;
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur * scale, n_features);
    const Query query = query_of(norm, residual);
    const double within = cutoff * scale * bound.growth + bound.blur;

    // The first limit is tight for a query among the rows. The second is for one far from them all.
    const double length = longest_within(bound, query, within);
    const double by_products = within * within * bound.growth - squared_length / bound.growth +
                               score_error(bound, query, length) +
                               packing_error(bound, query, length);
    return unless_out_of_range(query, lesser(limit_within(bound, query, within), by_products));
}

// Lists the rows at these positions. The count goes on past the room.
ALWAYS_INLINE void add_hits(Lists lists, long query, const int* positions, int n_hits) {
    global int* own = lists.rows + query * lists.room;
    const int first = atomic_add(lists.counts + query, n_hits);
    for (int i = 0; i < n_hits; i++) {
        const int row = lists.order[positions[i]];
        if (i < lists.room - first) own[first + i] = row;
#if LISTS_COPIES
        const Range copies = range_of(lists.copy_starts, row);
        if (copies.start == copies.stop) continue;
        const int slot = atomic_add(lists.counts + query, copies.stop - copies.start);
        for (int j = 0; j < min(copies.stop - copies.start, lists.room - slot); j++)
            own[slot + j] = lists.copies[copies.start + j];
#endif
    }
}
