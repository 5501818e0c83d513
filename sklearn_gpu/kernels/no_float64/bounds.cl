// A lower bound on each distance, from direct differences of the rounded rows in float32.
//
// `shrink` takes off the relative error of this arithmetic, and a row's slack is at least its
// distance from the row that it stands for. y is transposed, so that neighbouring items read
// adjacent values.
//   y_t
//   IS_NARROW  whether y holds rows as given. Each has a factor and an offset in `y_maps`, which
//              make its rounded row.

#define QUERIES 8  // That share each value read from y.

kernel void lower_bounds(global const float* x, global const float* x_slack, long n_x,
                         global const y_t* y, global const float* y_maps,
                         global const float* y_slack, long n_y, int n_features, float shrink,
                         global float* bounds) {
    FOR_EACH(task, CEIL_DIV(n_x, QUERIES) * n_y) {
        const long first = task / n_y * QUERIES, row = task % n_y;
        float sums[QUERIES] = {0};
        const float factor = IS_NARROW ? y_maps[2 * row] : 1,
                    offset = IS_NARROW ? y_maps[2 * row + 1] : 0;
        for (int j = 0; j < n_features; j++) {
            const float stored = READ_VALUE(y, j * n_y + row);
            const float value = IS_NARROW ? fma(stored, factor, offset) : stored;
#pragma unroll
            for (int q = 0; q < QUERIES; q++) {
                const float gap = x[min(first + q, n_x - 1) * n_features + j] - value;
                sums[q] += gap * gap;
            }
        }
#pragma unroll
        for (int q = 0; q < QUERIES; q++)
            if (first + q < n_x)
                bounds[(first + q) * n_y + row] =
                    sqrt(sums[q]) * shrink - (x_slack[first + q] + y_slack[row]);
    }
}
