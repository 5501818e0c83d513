// From the clusters' exact sums to their centres.
//
// The weight is summed as a feature whose value is always 2^marker_exponent, so that it shares the
// other features' limbs.
//   MAX_MAGNITUDE  of a value, which rounding must not take a mean past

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
    FOR_EACH(i, n_clusters * n_features) {
        const long cluster = weights[i / n_features] > 0 || *unless ? i / n_features : *heaviest;
        const Wide weight = {weights[cluster], weight_remainders[cluster]};
        const Wide sum = read_sum(sums + cluster * n_limbs * (n_features + 1L) + i % n_features,
                                  n_copies, copy_size, n_limbs, n_features + 1L, bottom);
        const x_t mean = weight.high > 0 && !*unless
                             ? (x_t)clamp(divide_wide(sum, weight), -MAX_MAGNITUDE, MAX_MAGNITUDE)
                             : centres[i];
        const double shift = (double)mean - centres[i];
        squared_shifts[i] = shift * shift;
        centres[i] = mean;
    }
}
