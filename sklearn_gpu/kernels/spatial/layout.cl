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
// stand-ins both are of those, in float64, and `constants` are those of stand_ins/points.cl.
//   LEAF, FAN_BITS

#define FAN (1 << FAN_BITS)

ALWAYS_INLINE int nodes_at(int height, int n_leaves) {
    return ((n_leaves - 1) >> (FAN_BITS * height)) + 1;
}

// Nothing here is NaN, which spares the care that fmin and fmax take.
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
