// The product of two matrices. Each entry is a chain of fused steps, in the order of the inner
// axis.
//
// An item holds TILE rows of VECTORS vectors of the result. On a GPU a vector is one value, and the
// items of a warp hold adjacent ones.
//   value_t
//   PANEL  the values in a CPU's register, or the items in a warp

#if GROUP == 1
#define LANES PANEL
#define TILE 4
#define VECTORS 3
typedef PASTE(value_t, PANEL) lanes_t;
#define load_lanes(values) PASTE(vload, PANEL)(0, values)
#define LANE(vector, lane) (vector)[lane]
#else
#define LANES 1
#define TILE 8
#define VECTORS 4
typedef value_t lanes_t;
#define load_lanes(values) (*(values))
#define LANE(vector, lane) (vector)
#endif
#define ITEMS_PER_PANEL (PANEL / LANES)

// A vector that would pass the last column is moved back. Only a narrower matrix has none that
// fits.
ALWAYS_INLINE lanes_t narrow_lanes(global const value_t* row, long n_columns) {
    lanes_t values = 0;
    UNROLLED(lane, LANES) LANE(values, lane) = row[min((long)lane, n_columns - 1)];
    return values;
}

#define MULTIPLY(READ)                                                                   \
    for (long j = 0; j < depth; j++)                                                     \
        UNROLLED(v, VECTORS) {                                                           \
            const lanes_t values = READ;                                                 \
            UNROLLED(t, TILE) sums[t][v] = fma((lanes_t)rows[t][j], values, sums[t][v]); \
        }

kernel void multiply(global const value_t* x, long n_rows, long depth, global const value_t* y,
                     long n_columns, global value_t* result) {
    const long n_tiles = CEIL_DIV(n_rows, TILE);
    const long n_items = n_tiles * CEIL_DIV(n_columns, VECTORS * PANEL) * ITEMS_PER_PANEL;
    for (long item = GROUP_ID * GROUP + ITEM; item < n_items; item += N_GROUPS * GROUP) {
        const long task = item / ITEMS_PER_PANEL, first_row = task % n_tiles * TILE;
        const long first_column = task / n_tiles * VECTORS * PANEL + item % ITEMS_PER_PANEL;
        global const value_t* rows[TILE];
        long columns[VECTORS];
        lanes_t sums[TILE][VECTORS];
        UNROLLED(t, TILE) rows[t] = x + min(first_row + t, n_rows - 1) * depth;
        UNROLLED(v, VECTORS) {
            columns[v] = max((long)0, min(first_column + v * PANEL, n_columns - LANES));
            UNROLLED(t, TILE) sums[t][v] = 0;
        }
        if (n_columns >= LANES) {
            MULTIPLY(load_lanes(y + j * n_columns + columns[v]))
        } else {
            MULTIPLY(narrow_lanes(y + j * n_columns, n_columns))
        }
        UNROLLED(t, TILE)
            UNROLLED(v, VECTORS) {
                lanes_t own = sums[t][v];
                for (int lane = 0; lane < LANES; lane++) {
                    const long row = first_row + t, column = columns[v] + lane;
                    if (row < n_rows && column >= first_column + v * PANEL && column < n_columns)
                        result[row * n_columns + column] = LANE(own, lane);
                }
            }
    }
}
