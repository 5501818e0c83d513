// marks[n_clusters] counts the clusters that are marked. A group remembers labels that it has seen,
// plus one, so that few reach the shared marks.

#define REMEMBERED 1024

kernel void mark_labels(global const int* labels, long n_rows, int n_clusters, global int* marks) {
    local int seen[REMEMBERED];
    for (int i = ITEM; i < REMEMBERED; i += GROUP) seen[i] = 0;
    sync_group();
    FOR_EACH(i, n_rows) {
        const int label = labels[i];
        local int* slot = seen + label % REMEMBERED;
        if (peek(slot) == label + 1 || atomic_xchg(slot, label + 1) == label + 1) continue;
        if (atomic_max(marks + label, 1) == 0) atomic_inc(marks + n_clusters);
    }
}
