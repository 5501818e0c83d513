// From the clusters' exact sums to their centres.
//
// The weight is summed as a feature whose value is always 2^marker_exponent, so that it shares the
// other features' limbs.
//   MAX_MAGNITUDE  of a value, which rounding must not take a mean past

#define MEAN_RUN (GROUP == 1 ? 64 : 1)  // Features that an item takes at once.

kernel void weigh(global const long* sums, int n_copies, long copy_size, int bottom, int n_limbs,
                  int marker_exponent, long n_clusters, int n_features, global double* weights,
                  global double* weight_remainders, global int* n_empty) {
    FOR_EACH(cluster, n_clusters) {
        const Wide weight =
            read_sum(sums + cluster * n_limbs * (n_features + 1L) + n_features, n_copies, copy_size,
                     n_limbs, n_features + 1L, bottom - marker_exponent);
        weights[cluster] = weight.high;
        weight_remainders[cluster] = weight.low;
        if (weight.high == 0) atomic_inc(n_empty);
    }
}

// A cluster without weight goes to the heaviest one's mean.
kernel void move_centres(global const long* sums, int n_copies, long copy_size, int bottom,
                         int n_limbs, long n_clusters, int n_features, global const double* weights,
                         global const double* weight_remainders, global const long* heaviest,
                         global const int* unless, global x_t* centres,
                         global double* squared_shifts) {
    const int n_runs = CEIL_DIV(n_features, MEAN_RUN);
    FOR_EACH(task, n_clusters * n_runs) {
        const long own = task / n_runs, cluster = weights[own] > 0 || *unless ? own : *heaviest;
        const int first = (task - own * n_runs) * MEAN_RUN,
                  count = min(n_features - first, MEAN_RUN);
        const Wide weight = {weights[cluster], weight_remainders[cluster]};
        global const long* cluster_sums = sums + cluster * n_limbs * (n_features + 1L) + first;
        double means[MEAN_RUN];
        int n_done = 0;
#if GROUP == 1
        for (; n_done + 8 <= count; n_done += 8)
            vstore8(eight_means(cluster_sums + n_done, n_copies, copy_size, n_limbs,
                                n_features + 1L, bottom, weight),
                    0, means + n_done);
#endif
        for (; n_done < count; n_done++)
            means[n_done] = divide_wide(read_sum(cluster_sums + n_done, n_copies, copy_size,
                                                 n_limbs, n_features + 1L, bottom),
                                        weight);
        const bool moves = weight.high > 0 && !*unless;
        for (long j = 0, i = own * n_features + first; j < count; j++, i++) {
            if (DIRECTIONS) {  // For `scale_centres`.
                squared_shifts[i] = moves ? means[j] : 0;
                continue;
            }
            const x_t mean =
                moves ? (x_t)clamp(means[j], -MAX_MAGNITUDE, MAX_MAGNITUDE) : centres[i];
            const double shift = (double)mean - centres[i];
            squared_shifts[i] = shift * shift;
            centres[i] = mean;
        }
    }
}
