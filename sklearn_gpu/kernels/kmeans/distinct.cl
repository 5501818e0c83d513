// marks[n_clusters] counts the clusters that are marked. Most labels find theirs marked already.
kernel void mark_labels(global const int* labels, long n_rows, int n_clusters, global int* marks) {
    FOR_EACH(i, n_rows) {
        global volatile int* mark = marks + labels[i];
        if (peek(mark) == 0 && atomic_max((global int*)mark, 1) == 0) atomic_inc(marks + n_clusters);
    }
}
