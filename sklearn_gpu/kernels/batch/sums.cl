// A problem's exact sums by cluster, in the format of `kmeans/limbs.cl`, and their means.
//   MAX_MAGNITUDE  as in `kmeans/means.cl`

typedef struct {
    global long* first;
    Format format;
    global const double* weights;  // Or null, if each is 1.
} Sums;

ALWAYS_INLINE Sums cluster_sums(Problem p) {
    const Sums sums = {ARRAY(p, long, SUMS), p.state->weighted, weights_of(p, FOR_SUMS)};
    return sums;
}

ALWAYS_INLINE global long* sums_at(Problem p, Sums sums, long cluster) {
    return sums.first + cluster * sums.format.n_limbs * (p.n_features + 1L);
}

// The items that move a row together are adjacent, so that their atomics are.
ALWAYS_INLINE int n_movers(Problem p) { return min(GROUP, p.n_features < 16 ? 4 : 32); }

// Each of a row's movers calls this. It comes from no cluster if `source` is negative.
ALWAYS_INLINE void transfer(Problem p, Sums sums, long row, int source, int target) {
    const double weight = sums.weights ? sums.weights[row * weight_stride(p)] : 1;
    const double marker = times_power_of_two(1, sums.format.marker_exponent);
    global long *from = sums_at(p, sums, max(source, 0)), *to = sums_at(p, sums, target);
#if GROUP == 1
    move_row(row_of(p, row), weight, marker, p.n_features, sums.format.bottom, sums.format.n_limbs,
             from, to, source >= 0);
#else
    for (int j = ITEM % n_movers(p); j <= p.n_features; j += n_movers(p)) {
        double rest = (j < p.n_features ? row_of(p, row)[j] : marker) * weight;
        for (int limb = sums.format.n_limbs - 1; limb >= 0 && rest != 0; limb--) {
            long piece;
            TAKE_PIECE(piece, rest, rounder_of(sums.format.bottom, limb), as_long);
            const long at = limb * (p.n_features + 1L) + j;
            if (piece) atom_add(to + at, piece);
            if (piece && source >= 0) atom_add(from + at, -piece);
        }
    }
#endif
}

#define MOVED_WINDOW 1024

// Moves this group's rows to the sums of their labels. COUNTED holds where each is, plus one.
ALWAYS_INLINE void count_rows(Problem p, local int* moved, local int* n_moved) {
    const Range own = own_rows(p);
    const Sums sums = cluster_sums(p);
    global int* counted = ARRAY(p, int, COUNTED);
    for (long first = own.start; first < own.stop; first += MOVED_WINDOW) {
        if (ITEM == 0) *n_moved = 0;
        sync_group();
        FOR_ITEMS(row, first, min(first + MOVED_WINDOW, own.stop))
            if (counted[row] != p.labels[row] + 1) moved[count_in_group(n_moved, 1)] = row;
        sync_group();
        const int count = *n_moved;
        for (int i = ITEM / n_movers(p); i < count; i += GROUP / n_movers(p))
            transfer(p, sums, moved[i], counted[moved[i]] - 1, p.labels[moved[i]]);
        sync_group();
        FOR_ITEMS(i, 0, count) counted[moved[i]] = p.labels[moved[i]] + 1;
    }
}

ALWAYS_INLINE Wide weight_of(Problem p, Sums sums, long cluster) {
    return read_sum(sums_at(p, sums, cluster) + p.n_features, 1, 0, sums.format.n_limbs,
                    p.n_features + 1L, sums.format.bottom - sums.format.marker_exponent);
}

ALWAYS_INLINE x_t mean_of(Problem p, Sums sums, long cluster, int feature, Wide weight) {
    const Wide sum = read_sum(sums_at(p, sums, cluster) + feature, 1, 0, sums.format.n_limbs,
                              p.n_features + 1L, sums.format.bottom);
    return clamp(divide_wide(sum, weight), -MAX_MAGNITUDE, MAX_MAGNITUDE);
}
