// A lower bound on each distance, from direct differences of the rounded rows in float32.
//
// `shrink` takes off the relative error of this arithmetic, and a row's slack is at least its
// distance from the row that it stands for. y is transposed, so that neighbouring items or lanes
// read adjacent values.
//   y_t
//   IS_NARROW  whether y holds rows as given. `y_maps` has each one's factor, and then each one's
//              offset, which make its rounded row.
//   LANES      rows that an item takes: 1, or on a CPU a vector of at most n_y

#define QUERIES 8  // That share each value read from y.

#if LANES == 1
typedef float floats;
#define read_floats(values, i) READ_VALUE(values, i)
#else
typedef PASTE(float, LANES) floats;
#define read_floats(values, i) PASTE(convert_float, LANES)(READ_LANES(LANES, values, i))
#endif

kernel void lower_bounds(global const float* x, global const float* x_slack, long n_x,
                         global const y_t* y, global const float* y_maps,
                         global const float* y_slack, long n_y, int n_features, float shrink,
                         global float* bounds) {
    const long n_tiles = CEIL_DIV(n_x, QUERIES), n_items = CEIL_DIV(n_y, LANES);
    FOR_EACH(task, n_tiles * n_items) {
        // A core keeps its rows in the cache, and a GPU's adjacent items take adjacent rows.
        const long first = QUERIES * (LANES > 1 ? task % n_tiles : task / n_items);
        const long start = LANES * (LANES > 1 ? task / n_tiles : task % n_items);
        const long row = min(start, n_y - LANES);  // The last vector overlaps the one before.
        floats sums[QUERIES], factor = 1, offset = 0;
        UNROLLED(q, QUERIES) sums[q] = 0;
        if (IS_NARROW) factor = read_floats(y_maps, row), offset = read_floats(y_maps, n_y + row);
        for (int j = 0; j < n_features; j++) {
            const floats stored = read_floats(y, j * n_y + row);
            const floats value = IS_NARROW ? fma(stored, factor, offset) : stored;
            UNROLLED(q, QUERIES) {
                const floats gap = x[min(first + q, n_x - 1) * n_features + j] - value;
                sums[q] += gap * gap;
            }
        }
        UNROLLED(q, QUERIES) {
            if (first + q >= n_x) continue;
            const floats bound =
                sqrt(sums[q]) * shrink - (x_slack[first + q] + read_floats(y_slack, row));
            global float* target = bounds + (first + q) * n_y + row;
#if LANES == 1
            *target = bound;
#else
            if (row == start)
                PASTE(vstore, LANES)(bound, 0, target);
            else
                for (int lane = start - row; lane < LANES; lane++) target[lane] = bound[lane];
#endif
        }
    }
}
