// Rows as float64 points, in panels laid out as [feature][row], and the tiles that sweeps read.
//
// An item holds VECTORS vectors of queries, and meets TILE rows at a time. On a CPU a vector is a
// panel. On a GPU it is one query, and a warp holds the panel, so that its reads are adjacent.
//   PANEL          rows in a panel, a multiple of TILE
//   HAS_GAPS       whether values may be NaN
//   VECTORS, TILE  the sides of the tile in registers

#if GROUP == 1
#define LANES PANEL
typedef PASTE(double, PANEL) lanes_t;
#define load_lanes(values) PASTE(vload, PANEL)(0, values)
#define store_lanes(vector, values) PASTE(vstore, PANEL)(vector, 0, values)
#define LANE(vector, lane) (vector)[lane]
#define any_lane any
#else
#define LANES 1
typedef double lanes_t;
#define load_lanes(values) (*(values))
#define store_lanes(vector, values) (*(values) = (vector))
#define LANE(vector, lane) (vector)
#define any_lane(flag) (flag)
#endif

#define ITEMS_PER_PANEL (PANEL / LANES)
#define N_ITEMS(n_queries) (CEIL_DIV(n_queries, VECTORS * PANEL) * ITEMS_PER_PANEL)
#define FOR_ITEMS(item, n_queries) \
    for (long item = GROUP_ID * GROUP + ITEM; item < N_ITEMS(n_queries); item += N_GROUPS * GROUP)

// The first query of one of an item's vectors.
ALWAYS_INLINE long query_of(long item, int vector) {
    return (item / ITEMS_PER_PANEL * VECTORS + vector) * PANEL + item % ITEMS_PER_PANEL;
}

// What follows a row's values: words with a bit for each that isn't NaN, or else its squared
// length. That is minus infinity for a row with no direction.
#define WORD_BITS 31
#define N_EXTRA(n_features) (HAS_GAPS ? CEIL_DIV(n_features, WORD_BITS) : 1)

// This makes a word the low half of a double's bits, so reading it takes no conversion. Intel's
// compiler of 2024 can abort at one from a vector of doubles to integers.
#define WORD_OFFSET 0x1p52

// A row's first value. The others follow at steps of PANEL.
ALWAYS_INLINE long place_of(long row, int n_features) {
    return row / PANEL * PANEL * (n_features + N_EXTRA(n_features)) + row % PANEL;
}

// The values of a tile's rows. CUDA reads two at once, if it knows that they are aligned.
ALWAYS_INLINE global const double* tile_at(global const double* panels, long row, int n_features) {
#ifdef __CUDACC__
    return (const double*)__builtin_assume_aligned(panels + place_of(row, n_features), 16);
#else
    return panels + place_of(row, n_features);
#endif
}

// As x86's instructions have them: b, if a is NaN.
ALWAYS_INLINE lanes_t lesser(lanes_t a, lanes_t b) { return a < b ? a : b; }
ALWAYS_INLINE lanes_t greater(lanes_t a, lanes_t b) { return a > b ? a : b; }
