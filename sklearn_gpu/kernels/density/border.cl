// Finds the lowest component within the radius of a row that has none.
//   kept     that component, or INT_MAX
//   setting  the greatest key within the radius

typedef struct {
    int row, lowest;
} Found;

ALWAYS_INLINE Found start(Goal goal, int row) {
    const Found found = {row, goal.components[row] < 0 ? (int)goal.kept[row] : -1};
    return found;
}

ALWAYS_INLINE double limit_of(Goal goal, Found found) {
    return found.lowest < 0 ? FINISHED : goal.setting;
}

ALWAYS_INLINE bool wants(Goal goal, Found found, int other) {
    return goal.components[other] >= 0 && goal.components[other] < found.lowest;
}

ALWAYS_INLINE void visit(Goal goal, Found* found, int other, double key) {
    found->lowest = goal.components[other];
}

ALWAYS_INLINE Found merged(Found a, Found b) { return a.lowest < b.lowest ? a : b; }

ALWAYS_INLINE void finish(Goal goal, Found found) { goal.kept[found.row] = found.lowest; }

ALWAYS_INLINE bool wants_box(Goal goal, Found found, Box box, double key) {
    return box.lowest < found.lowest;
}
