// Moves the rows whose label changed from one cluster's sums to another's, with atomics. A group
// lists the moved ones among its rows, and then shares out their features.

kernel void move_rows(global const x_t* rows, long n_rows, int n_features,
                      global const double* weights, long weight_stride, double marker,
                      global const int* labels, global int* counted, int bottom, int n_limbs,
                      int n_copies, long copy_size, global long* all_sums) {
    local int moved[GROUP], sources[GROUP], targets[GROUP], n_moved;
    global long* sums = all_sums + GROUP_ID % n_copies * copy_size;
    const int limb_size = n_features + 1;
    const long first = GROUP_ID * GROUP, cluster_size = (long)n_limbs * limb_size;
    if (ITEM == 0) n_moved = 0;
    sync_group();
    if (first + ITEM < n_rows && labels[first + ITEM] != counted[first + ITEM]) {
        const int slot = atomic_inc(&n_moved);
        moved[slot] = ITEM;
        sources[slot] = counted[first + ITEM];
        targets[slot] = counted[first + ITEM] = labels[first + ITEM];
    }
    sync_group();
    for (int task = ITEM; task < n_moved * limb_size; task += GROUP) {
        const int slot = task / limb_size, j = task % limb_size;
        const long i = first + moved[slot];
        double rest =
            (j < n_features ? rows[i * n_features + j] : marker) * weights[i * weight_stride];
        for (int limb = n_limbs - 1; limb >= 0 && rest != 0; limb--) {
            long piece;
            TAKE_PIECE(piece, rest, rounder_of(bottom, limb), as_long);
            if (piece == 0) continue;
            global long* sum = sums + (long)limb * limb_size + j;
            atom_add(sum + targets[slot] * cluster_size, piece);
            if (sources[slot] >= 0) atom_add(sum + sources[slot] * cluster_size, -piece);
        }
    }
}
