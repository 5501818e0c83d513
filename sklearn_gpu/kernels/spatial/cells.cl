// Bounds on the keys of a leaf's stand-ins, from their cells. A cell is a box like any other.

ALWAYS_INLINE void measure_leaf(Query query, const double* point, int n_features, Leaves leaves,
                                long leaf, double* keys) {
    real totals[LEAF / LANES];
    UNROLLED(v, LEAF / LANES) totals[v] = 0;
    ROLLED_IN_ORDER for (int j = 0; j < n_features; j++) {
        const Cells cells = cells_of(leaves.boxes + low_end(leaf, n_features, j));
        const real x = point[j], start = cells.start, width = cells.width;
        UNROLLED(v, LEAF / LANES) {
            const real cell =
                load_reals(leaves.values + (leaf * n_features + j) * LEAF + v * LANES);
            const real low = fma(cell, width, start), high = fma(cell + 1, width, start);
            const real above = GREATER(x, low);
            totals[v] = fold(totals[v], point_term(query, x, LESSER(above, high)));
        }
    }
    UNROLLED(v, LEAF / LANES) store_reals(totals[v], keys + v * LANES);
    global const int* numbers = leaves.numbers + leaf * LEAF;
    for (int i = LEAF - 1; numbers[i] == INT_MAX; i--) keys[i] = INFINITY;
}
