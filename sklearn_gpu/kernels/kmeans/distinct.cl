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

ALWAYS_INLINE void raise_to(global int* maximum, int value) {
    if (peek(maximum) < value) atomic_max(maximum, value);
}

// A label's partner is the greatest that its rows have in the other labelling, plus one. A second
// launch `checks` that every row has its labels' partners, or else raises the flag after them.
kernel void pair_labels(global const int* labels, global const int* others, long n_rows,
                        global const long* weight_bits, long weight_stride, long n_clusters,
                        int checks, global int* partners) {
    FOR_EACH(i, n_rows) {
        if (weight_bits[i * weight_stride] <= 0) continue;
        const int label = labels[i], other = others[i];
        if (!checks) {
            raise_to(partners + label, other + 1);
            raise_to(partners + n_clusters + other, label + 1);
        } else if (partners[label] != other + 1 || partners[n_clusters + other] != label + 1)
            raise_to(partners + 2 * n_clusters, 1);
    }
}
