// Finds a row's lightest edge to another component.
//   given            the bits of the core distances
//   kept             a Record for each row
//   setting          alpha, which divides a distance
//   KEY_OF_DISTANCE  an expression of `distance`

typedef struct {
    int row, component;
    long core;
    Edge edge;
    double limit;
} Found;

ALWAYS_INLINE void aim_below(Goal goal, Found* found, Edge edge) {
    // Wide enough for the rounding of a weight, and for its underflow.
    const double distance = (as_double(edge.weight) + 0x1p-1022) * goal.setting * (1 + 0x1p-49);
    found->edge = edge;
    found->limit = edge.weight == NO_WEIGHT ? (double)INFINITY : (KEY_OF_DISTANCE);
    if (edge.weight == found->core && edge.key != LONG_MAX) found->limit = as_double(edge.key);
}

ALWAYS_INLINE Found start(Goal goal, int row) {
    Found found;
    found.row = row;
    found.component = goal.components[row];
    found.core = goal.given[row];
    aim_below(goal, &found, edge_to_beat((global const Record*)goal.kept + row));
    return found;
}

ALWAYS_INLINE double limit_of(Goal goal, Found found) { return found.limit; }

ALWAYS_INLINE bool wants(Goal goal, Found found, int other) {
    return goal.components[other] != found.component && goal.given[other] <= found.edge.weight;
}

ALWAYS_INLINE void visit(Goal goal, Found* found, int other, double key) {
    const long core = max(found->core, goal.given[other]);
    const Edge edge = edge_between(found->row, other, core, key, goal.setting);
    if (is_lighter(edge, found->edge)) aim_below(goal, found, edge);
}

ALWAYS_INLINE Found merged(Found a, Found b) { return is_lighter(b.edge, a.edge) ? b : a; }

ALWAYS_INLINE void finish(Goal goal, Found found) {
    if (found.edge.ends != LONG_MAX) ((global Record*)goal.kept)[found.row].best = found.edge;
}

// No edge into the box has a lesser weight, key or pair of ends than this one.
ALWAYS_INLINE bool wants_box(Goal goal, Found found, Box box, double key) {
    if (box.lowest == found.component && box.highest == found.component) return false;
    const long core = max(found.core, box.given);
    return is_lighter(edge_between(found.row, box.first_row, core, key, goal.setting), found.edge);
}
