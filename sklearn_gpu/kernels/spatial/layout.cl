// How a tree lies in memory.
//
// Leaves have height 0. Node i of any other height has the nodes from FAN * i on as its children.
// Nodes are stored by falling height, the root first. Missing rows and children lie at infinity.
//   leaves      [leaf][feature][LEAF], a copy of the rows. Without it they are read in place
//   numbers     [leaf][LEAF], the rows' numbers
//   boxes       [node][feature][low, high][FAN], of the node's children
//   first_rows  [node][FAN], the lowest number under each child
//   all_tie     [node][FAN], for directions and stand-ins: whether a child's rows all tie
// Leaves hold the rows as they are given, and boxes are drawn around their points. In a tree of
// stand-ins both are of those, in float64, and `constants` are those of stand_ins/points.cl. Those
// would outweigh narrow rows, whose leaves then hold only each coordinate's cell in the leaf's box.
//   LEAF, FAN_BITS

#define FAN (1 << FAN_BITS)

ALWAYS_INLINE int nodes_at(int height, int n_leaves) {
    return ((n_leaves - 1) >> (FAN_BITS * height)) + 1;
}

// Where a child's box begins in feature j. Its end is FAN values on.
ALWAYS_INLINE long low_end(long child, int n_features, int j) {
    return (child / FAN * n_features + j) * 2 * FAN + child % FAN;
}

// Cell i of a box's side begins at fma(i, width, start), and ends where the next would begin.
#define N_CELLS 256
typedef struct {
    double start, width;
} Cells;

// They reach past the side's end, however the width is rounded.
ALWAYS_INLINE Cells cells_of(global const wide_t* low) {
    const Cells cells = {*low, (low[FAN] - *low) * (1.0 / (N_CELLS - 1)) + 0x1p-1000};
    return cells;
}

// Nothing here is NaN, which spares the care that fmin and fmax take.
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
