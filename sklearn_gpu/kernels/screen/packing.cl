// What the packing kernels share.
//
// Position p of the packed rows holds row p * step % n_rows. Rows are stored in panels, as
// [panel][word][row of the panel]. Padding rows are zero with a NaN norm, so they pass no limit.
//
// What is packed is a row's point. One without a direction also has a *mark*: the square of an
// extra feature, which shows only in its norm. A query's mark is NaN, as it needs no screening.

#define SCALE_OF_TOO_LARGE 0x1p-498  // No row with a value beyond 1e150 has a greater one.

// Replayed queries are validated only if they overflow their lists, as an infinite norm makes them.
ALWAYS_INLINE double mark_of(Direction direction, bool is_query, double scale) {
    if (is_query && direction.scale <= SCALE_OF_TOO_LARGE) return INFINITY;
    if (direction.exists) return 0;
    return is_query ? (double)NAN : (KEY_WITHOUT_DIRECTION - 1) * scale * scale;
}

// Rounded up, with room for the rounding of the sums and of the shift to the frame.
ALWAYS_INLINE double residual_of(double squared_residual, double squared_norm) {
    return sqrt(squared_residual) * (1 + 0x1p-20) + sqrt(squared_norm) * 0x1p-48;
}

// `extremes` holds the greatest ratio of a residual to a length, and the greatest squared norm.
typedef struct {
    float residual_ratio, norm;
} Extremes;

ALWAYS_INLINE bool is_stored(double squared_norm) {
    return squared_norm >= LEAST_NORM * LEAST_NORM / 4 &&
           squared_norm <= GREATEST_NORM * GREATEST_NORM;
}

ALWAYS_INLINE void describe_unstored(bool is_padding, double squared_norm, global float* norm,
                                     global float* residual) {
    *norm = is_padding ? NAN : squared_norm < 1 ? 0 : INFINITY;
    *residual = LEAST_NORM;
}

ALWAYS_INLINE void describe_stored(double squared_norm, double squared_residual, global float* norm,
                                   global float* residual, Extremes* seen) {
    const double moved = residual_of(squared_residual, squared_norm);
    *norm = squared_norm;
    *residual = moved;
    seen->residual_ratio = max(seen->residual_ratio, (float)(moved / sqrt(squared_norm)));
    seen->norm = max(seen->norm, (float)squared_norm);
}

ALWAYS_INLINE void describe_unstored_with_mark(bool is_padding, double squared_norm, double mark,
                                               global float* norm, global float* residual,
                                               Extremes* seen) {
    if (mark != 0 && !is_padding)
        describe_stored(mark, squared_norm, norm, residual, seen);
    else
        describe_unstored(is_padding, squared_norm, norm, residual);
}

// The bits of floats that aren't negative order as integers.
ALWAYS_INLINE void publish(Extremes seen, global float* extremes) {
    if (seen.residual_ratio > peek(extremes))
        atomic_max((global int*)extremes, as_int(seen.residual_ratio));
    if (seen.norm > peek(extremes + 1)) atomic_max((global int*)extremes + 1, as_int(seen.norm));
}
