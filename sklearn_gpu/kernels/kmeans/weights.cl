// What a fit needs of its rows' weights, so that the host never reads them all.

// Writes the extremes of each group's share.
kernel void find_extremes(global const double* weights, long n_rows, global double* found) {
    local Extremes shared[GROUP];
    write_extremes(weights, share_start(n_rows), share_stop(n_rows), shared, found + 3 * GROUP_ID);
}

// Multiplies by a power of two. A row gets 0 unless its `has_direction` is above 0.
kernel void scale_weights(global const double* weights, long weight_stride,
                          global const double* has_direction, long direction_stride, long n_rows,
                          int exponent, global double* scaled) {
    FOR_EACH(i, n_rows) {
        const double weight = weights[i * weight_stride];
        scaled[i] = has_direction[i * direction_stride] > 0 ? ldexp(weight, exponent) : 0;
    }
}

// One group runs it.
kernel void draw_first(global const double* weights, long n_rows, double uniform,
                       global double* totals, global int* drawn) {
    local double segments[SEGMENTS];
    const long row = draw_by_weight(weights, n_rows, uniform, totals, segments);
    if (ITEM == 0) *drawn = row;
}
