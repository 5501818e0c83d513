// Adds up the weights within a radius, and stops once the rest can't undo the sum.
//   given    weights, as integers, so that their order doesn't matter
//   kept     each row's sum
//   setting  the greatest key within the radius
//   quota    the sum that is enough

typedef struct {
    int row;
    long before, added;
} Found;

ALWAYS_INLINE Found start(Goal goal, int row) {
    const Found found = {row, goal.kept[row], 0};
    return found;
}

ALWAYS_INLINE double limit_of(Goal goal, Found found) {
    return found.before + found.added < goal.quota ? goal.setting : FINISHED;
}

ALWAYS_INLINE bool wants(Goal goal, Found found, int other) { return other != found.row; }

ALWAYS_INLINE void visit(Goal goal, Found* found, int other, double key) {
    found->added += goal.given[other];
}

ALWAYS_INLINE Found merged(Found a, Found b) {
    a.added += b.added;
    return a;
}

ALWAYS_INLINE void finish(Goal goal, Found found) {
    goal.kept[found.row] = found.before + found.added;
}

ALWAYS_INLINE bool wants_box(Goal goal, Found found, Box box, double key) { return true; }
