// Writing labels, and counting those that change.

ALWAYS_INLINE int relabel(global int* label, int found) {
    if (*label == found) return 0;
    *label = found;
    return 1;
}

ALWAYS_INLINE void count_changes(int changed, global int* n_changed) {
    changed = __reduce_add_sync(0xffffffffu, changed);
    if (ITEM % 32 == 0 && changed) atomic_add(n_changed, changed);
}
