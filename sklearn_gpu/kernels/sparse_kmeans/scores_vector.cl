// A CPU scores a row when it needs the lows, and keeps them in its group's part of `all_lows`.

#define VECTORS 4  // Of 16 centres each, for one reading of the row.
#define AHEAD 24   // Entries whose lines of the table are on their way.

#define LOWS_OF(i, row, point)                                                                   \
    score_row(row, point, columns + starts[n_rows] - row.columns, places, table, squares, width, \
              all_lows + GROUP_ID * width)

ALWAYS_INLINE void score_vectors(Row row, Point point, long n_readable, global const int* places,
                                 global const float* table, global const float* squares, long width,
                                 global float* lows, const int n_vectors) {
    float16 products[VECTORS] = {0, 0, 0, 0};
    for (int e = 0; e < row.n_stored; e++) {
        global const float* line = table + places[row.columns[e]] * width;
        global const float* later =
            table + places[row.columns[min((long)e + AHEAD, n_readable - 1)]] * width;
        const float value = scored_value(point, row.values[e]);
        UNROLLED(v, VECTORS)
            if (v < n_vectors) {
                __builtin_prefetch(later + 16 * v);
                products[v] = fma(value, vload16(v, line), products[v]);
            }
    }
    UNROLLED(v, VECTORS)
        if (v < n_vectors)
            vstore16(vload16(v, squares) * (1 - point.share) - 2 * products[v], v, lows);
}

ALWAYS_INLINE global const float* score_row(Row row, Point point, long n_readable,
                                            global const int* places, global const float* table,
                                            global const float* squares, long width,
                                            global float* lows) {
    for (long first = 0; first < width; first += 16 * VECTORS) {
        const int n_vectors = min((width - first) / 16, (long)VECTORS);
        UNROLLED(n, VECTORS)
            if (n + 1 == n_vectors)
                score_vectors(row, point, n_readable, places, table + first, squares + first, width,
                              lows + first, n + 1);
    }
    return lows;
}

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define DEFINE_LEAST(name, type)                               \
    ALWAYS_INLINE type name(type##16 all) {                    \
        const type##8 halves = LESSER(all.lo, all.hi);         \
        const type##4 quarters = LESSER(halves.lo, halves.hi); \
        const type##2 pair = LESSER(quarters.lo, quarters.hi); \
        return LESSER(pair.lo, pair.hi);                       \
    }
DEFINE_LEAST(least_float, float)
DEFINE_LEAST(least_int, int)

ALWAYS_INLINE Ranking ranking_of(global const float* lows, int width) {
    const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    float16 least = vload16(0, lows), second = INFINITY;
    int16 centres = lanes;
    for (int first = 16; first < width; first += 16) {
        const float16 next = vload16(0, lows + first);
        const int16 wins = next < least;
        second = wins ? least : LESSER(next, second);
        centres = wins ? lanes + first : centres;
        least = wins ? next : least;
    }
    const float low = least_float(least);
    const int centre = least_int(least == low ? centres : (int16)INT_MAX);
    return (Ranking){centre, low, least_float(centres == centre ? second : least)};
}
