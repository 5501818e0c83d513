// A GPU scores all pairs first, so that adjacent items read adjacent centres of the table.

#define LOWS_OF(i, row, point) (all_lows + (i) * width)

kernel void score_rows(global const long* starts, global const int* columns,
                       global const x_t* values, global const double* lengths, long n_rows,
                       global const int* places, global const float* table,
                       global const float* squares, int width, double scale,
                       global float* all_lows) {
    FOR_EACH(task, n_rows * width) {
        const long i = task / width, centre = task - i * width;
        const Row row = ROW(i);
        const Point point = point_of(row, scale);
        float product = 0;
#pragma unroll 4
        for (int e = 0; e < row.n_stored; e++)
            product = fma(scored_value(point, row.values[e]),
                          table[(long)places[row.columns[e]] * width + centre], product);
        all_lows[task] = squares[centre] * (1 - point.share) - 2 * product;
    }
}

ALWAYS_INLINE Ranking ranking_of(global const float* lows, int width) {
    Ranking ranking = {0, lows[0], INFINITY};
    for (int centre = 1; centre < width; centre++) {
        const float low = lows[centre];
        ranking.second = fmin(ranking.second, fmax(low, ranking.least));
        if (low < ranking.least) ranking.centre = centre, ranking.least = low;
    }
    return ranking;
}
