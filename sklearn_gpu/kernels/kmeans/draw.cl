// Drawing a row in proportion to its potential, with the same bits on every device.
//
// A row's potential is its weight times its squared distance to the nearest centre so far. They add
// in row order within blocks of BLOCK rows, and the blocks' totals add in order within segments.

// Finds the first of `size` terms at which the running sum reaches the target, and leaves `before`
// as the sum of those before it. If rounding keeps the sum short, the last positive term serves.
// It first strides to the last LEAP terms that it must look at, since plain sums are much quicker.
#define FIND_TERM(found, size, TERM)                                                     \
    long found = 0;                                                                      \
    {                                                                                    \
        double running = before;                                                         \
        int resume = 0;                                                                  \
        for (int start = 0; start + LEAP <= (size) && running < target; start += LEAP) { \
            const double at_start = running;                                             \
            bool has_positive = false;                                                   \
            _Pragma("unroll") for (int j = 0; j < LEAP; j++) {                           \
                const int i = start + j;                                                 \
                const double term = TERM;                                                \
                running += term;                                                         \
                has_positive |= term > 0;                                                \
            }                                                                            \
            if (has_positive) resume = start, before = at_start;                         \
        }                                                                                \
        running = before;                                                                \
        for (int i = resume; i < (size) && running < target; i++) {                      \
            const double term = TERM;                                                    \
            if (term > 0) found = i, before = running, running += term;                  \
        }                                                                                \
    }

#define LEAP 16
#define SEGMENTS 256

// A group adds up each segment.
ALWAYS_INLINE void sum_segments(global const double* totals, long n_blocks,
                                local double* segments) {
    const long length = CEIL_DIV(n_blocks, SEGMENTS), n_segments = CEIL_DIV(n_blocks, length);
    for (int segment = ITEM; segment < n_segments; segment += GROUP) {
        double sum = 0;
        IN_ORDER for (long i = segment * length; i < min((segment + 1) * length, n_blocks); i++)
            sum += totals[i];
        segments[segment] = sum;
    }
    sync_group();
}

typedef struct {
    long block;
    double before, target;
} Draw;

ALWAYS_INLINE Draw find_block(global const double* totals, long n_blocks,
                              local const double* segments, double uniform) {
    const long length = CEIL_DIV(n_blocks, SEGMENTS), n_segments = CEIL_DIV(n_blocks, length);
    double potential = 0, before = 0;
    IN_ORDER for (int i = 0; i < n_segments; i++) potential += segments[i];
    const double target = uniform * potential;
    FIND_TERM(segment, n_segments, segments[i])
    const long first = segment * length;
    FIND_TERM(block, min(length, n_blocks - first), totals[first + i])
    const Draw draw = {first + block, before, target};
    return draw;
}

ALWAYS_INLINE long find_row(Draw draw, global const double* weights, long weight_stride,
                            global const double* nearest, long n_rows) {
    const long first = draw.block * BLOCK;
    const double target = draw.target;
    double before = draw.before;
    FIND_TERM(row, min((long)BLOCK, n_rows - first),
              weights[(first + i) * weight_stride] * nearest[first + i])
    return first + row;
}

// A group draws the first centre, by weight alone. `totals` has room for those of the blocks.
ALWAYS_INLINE long draw_by_weight(global const double* weights, long n_rows, double uniform,
                                  global double* totals, local double* segments) {
    const long n_blocks = CEIL_DIV(n_rows, BLOCK);
    for (long block = ITEM; block < n_blocks; block += GROUP) {
        double sum = 0;
        IN_ORDER for (long i = block * BLOCK; i < min((block + 1) * BLOCK, n_rows); i++) sum +=
            weights[i];
        totals[block] = sum;
    }
    sync_group();
    sum_segments(totals, n_blocks, segments);
    const Draw draw = find_block(totals, n_blocks, segments, uniform);
    const long first = draw.block * BLOCK;
    const double target = draw.target;
    double before = draw.before;
    FIND_TERM(row, min((long)BLOCK, n_rows - first), weights[first + i])
    return first + row;
}
