// Unites a core row with each core row within the radius. Only core rows have a component.
//   setting  the greatest key within the radius

typedef struct {
    int root;  // Or a row that was the root a moment ago, which only costs a needless union.
} Found;

ALWAYS_INLINE Found start(Goal goal, int row) {
    const int component = goal.components[row];
    const Found found = {component < 0 ? -1 : root_of(goal.parents, component)};
    return found;
}

ALWAYS_INLINE double limit_of(Goal goal, Found found) {
    return found.root < 0 ? FINISHED : goal.setting;
}

ALWAYS_INLINE bool is_apart(Goal goal, Found found, int component) {
    return component >= 0 && component != found.root &&
           root_of(goal.parents, component) != found.root;
}

ALWAYS_INLINE bool wants(Goal goal, Found found, int other) {
    return is_apart(goal, found, goal.components[other]);
}

ALWAYS_INLINE void visit(Goal goal, Found* found, int other, double key) {
    unite(goal.parents, found->root, goal.components[other]);
    found->root = root_of(goal.parents, found->root);
}

ALWAYS_INLINE Found merged(Found a, Found b) { return a; }

ALWAYS_INLINE void finish(Goal goal, Found found) {}

ALWAYS_INLINE bool wants_box(Goal goal, Found found, Box box, double key) {
    return box.lowest < box.highest || is_apart(goal, found, box.highest);
}
