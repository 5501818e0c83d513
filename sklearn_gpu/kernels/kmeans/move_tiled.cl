// Moves the rows whose label changed from one cluster's sums to another's, with atomics. A group
// lists the moved ones among ROUND rows, and then shares out their features.
//   LOCAL_SUMS  room in local memory for the low halves of all the sums, or 0

#define BATCH 4  // Loads in flight.

// Few sums would be fought over in global memory. Their low 32 bits then add up in local memory,
// and only what wraps around there goes on at once.
ALWAYS_INLINE void add_piece(global long* sums, local uint* low_halves, long at, long piece) {
#if LOCAL_SUMS
    const uint before = atomic_add(low_halves + at, (uint)piece);
    piece -= (long)as_int(before + (uint)piece) - as_int(before);
    if (piece == 0) return;
#endif
    atom_add(sums + at, piece);
}

kernel void move_rows(global const x_t* rows, long n_rows, int n_features,
                      global const double* weights, long weight_stride, double marker,
                      global const int* labels, global int* counted, int bottom, int n_limbs,
                      int n_copies, long copy_size, global long* all_sums) {
    local int moved[ROUND], n_moved;
    local uint low_halves[LOCAL_SUMS + 1];
    global long* sums = all_sums + GROUP_ID % n_copies * copy_size;
    const uint limb_size = n_features + 1;
    const long cluster_size = (long)n_limbs * limb_size, stop = share_stop(n_rows);
    const int n_local = LOCAL_SUMS ? copy_size : 0;
    for (int at = ITEM; at < n_local; at += GROUP) low_halves[at] = 0;

    for (long first = share_start(n_rows); first < stop; first += ROUND) {
        if (ITEM == 0) n_moved = 0;
        sync_group();
        bool has_moved[ROUND / GROUP];
#pragma unroll
        for (int step = 0; step < ROUND / GROUP; step++) {
            const long i = min(first + step * GROUP + ITEM, stop - 1);
            has_moved[step] = labels[i] != counted[i];
        }
#pragma unroll
        for (int step = 0; step < ROUND / GROUP; step++)
            if (has_moved[step] && first + step * GROUP + ITEM < stop)
                moved[atomic_inc(&n_moved)] = step * GROUP + ITEM;
        sync_group();

        const uint n_tasks = n_moved * limb_size;
        for (uint start = ITEM; start < n_tasks; start += BATCH * GROUP) {
            double rests[BATCH];
            int features[BATCH], sources[BATCH], targets[BATCH];
#pragma unroll
            for (int b = 0; b < BATCH; b++) {
                const uint task = min(start + b * GROUP, n_tasks - 1), j = task % limb_size;
                const long i = first + moved[task / limb_size];
                const double value = rows[i * n_features + min(j, limb_size - 2)];
                rests[b] = (j < n_features ? value : marker) * weights[i * weight_stride];
                features[b] = j;
                sources[b] = counted[i];
                targets[b] = labels[i];
            }
#pragma unroll
            for (int b = 0; b < BATCH; b++) {
                double rest = start + b * GROUP < n_tasks ? rests[b] : 0;
                for (int limb = n_limbs - 1; limb >= 0 && rest != 0; limb--) {
                    long piece;
                    TAKE_PIECE(piece, rest, rounder_of(bottom, limb), as_long);
                    if (piece == 0) continue;
                    const long at = (long)limb * limb_size + features[b];
                    add_piece(sums, low_halves, at + targets[b] * cluster_size, piece);
                    if (sources[b] >= 0)
                        add_piece(sums, low_halves, at + sources[b] * cluster_size, -piece);
                }
            }
        }
        sync_group();
#pragma unroll
        for (int step = 0; step < ROUND / GROUP; step++) {
            const long i = first + step * GROUP + ITEM;
            if (has_moved[step] && i < stop) counted[i] = labels[i];
        }
    }
    for (int at = ITEM; at < n_local; at += GROUP)
        if (low_halves[at]) atom_add(sums + at, (long)as_int(low_halves[at]));
}
