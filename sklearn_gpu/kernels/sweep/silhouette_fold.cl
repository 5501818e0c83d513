// The silhouette under any metric. A row's value is its cluster's size if it is the last, else 0.
DEFINE_INSERT {
    if (query != row) kept[SUM] += distance;
    if (values[0] == 0) return;
    CLOSE_CLUSTER(kept, kept[SUM], query, row, values[0]);
    kept[SUM] = 0;
}
