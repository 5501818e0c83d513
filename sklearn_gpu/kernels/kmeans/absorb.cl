// A step of mini-batch k-means, after its rows are labelled. It has the bits of `absorb` in
// algorithms/kmeans/minibatch.py.
//
// A group takes some clusters, and goes through the batch in order. Its items share the features.
//   MAX_MAGNITUDE  as in means.cl

#define WINDOW 1024  // Labels that a group holds at a time.

kernel void absorb(global const x_t* rows, int n_rows, int n_features, global const int* labels,
                   long n_clusters, global const x_t* centres, global const double* counts,
                   global int* added, global double* sums, global x_t* new_centres,
                   global double* new_counts) {
    local int window[WINDOW];
    const int first = share_start(n_clusters), stop = share_stop(n_clusters);
    for (int cluster = first + ITEM; cluster < stop; cluster += GROUP) added[cluster] = 0;
    for (long cluster = first; cluster < stop; cluster++)
        for (int j = ITEM; j < n_features; j += GROUP) sums[cluster * n_features + j] = 0;
    sync_group();
    for (int row = ITEM; row < n_rows; row += GROUP)
        if (labels[row] >= first && labels[row] < stop) count_in_group(added + labels[row], 1);

    for (int start = 0; start < n_rows; start += WINDOW) {
        const int size = min(n_rows - start, WINDOW);
        sync_group();
        for (int i = ITEM; i < size; i += GROUP) window[i] = labels[start + i];
        sync_group();
        for (int i = 0; i < size; i++) {
            const long cluster = window[i];
            if (cluster < first || cluster >= stop) continue;
            const double share = 1 / (counts[cluster] + added[cluster]);
            global const x_t* row = rows + (long)(start + i) * n_features;
            global double* sum = sums + cluster * n_features;
            int j = ITEM;
#if GROUP == 1
            for (; j + 8 <= n_features; j += 8)
                vstore8(vload8(0, sum + j) + share * convert_double8(vload8(0, row + j)), 0,
                        sum + j);
#endif
            for (; j < n_features; j += GROUP) sum[j] += share * row[j];
        }
    }

    for (long cluster = first; cluster < stop; cluster++) {
        const double count = counts[cluster] + added[cluster];
        const double kept = 1 - added[cluster] / (count > 0 ? count : 1);
        for (long i = cluster * n_features + ITEM; i < (cluster + 1) * n_features; i += GROUP) {
            const double mean = centres[i] * kept + sums[i];
            new_centres[i] = mean > MAX_MAGNITUDE    ? MAX_MAGNITUDE
                             : mean < -MAX_MAGNITUDE ? -MAX_MAGNITUDE
                                                     : mean;
        }
        if (ITEM == 0) new_counts[cluster] = count;
    }
}
