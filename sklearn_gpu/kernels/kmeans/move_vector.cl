// Moves the rows whose label changed from one cluster's sums to another's. Each group has its own
// copy of the sums.

#define STRIDE 16  // Labels that one comparison can find unchanged.

ALWAYS_INLINE void move_row(global const x_t* row, double weight, double marker, int n_features,
                            int bottom, int n_limbs, global long* from, global long* to,
                            bool leaves) {
    const long limb_size = n_features + 1;
    int j = 0;
    for (; j + 8 <= n_features; j += 8) {
        double8 rest = convert_double8(vload8(0, row + j)) * weight;
        for (int limb = n_limbs - 1; limb >= 0; limb--) {
            long8 piece;
            TAKE_PIECE(piece, rest, rounder_of(bottom, limb), as_long8);
            const long at = limb * limb_size + j;
            vstore8(vload8(0, to + at) + piece, 0, to + at);
            if (leaves) vstore8(vload8(0, from + at) - piece, 0, from + at);
        }
    }
    for (; j <= n_features; j++) {
        double rest = (j < n_features ? row[j] : marker) * weight;
        for (int limb = n_limbs - 1; limb >= 0; limb--) {
            long piece;
            TAKE_PIECE(piece, rest, rounder_of(bottom, limb), as_long);
            to[limb * limb_size + j] += piece;
            if (leaves) from[limb * limb_size + j] -= piece;
        }
    }
}

kernel void move_rows(global const x_t* rows, long n_rows, int n_features,
                      global const double* weights, long weight_stride, double marker,
                      global const int* labels, global int* counted, int bottom, int n_limbs,
                      int n_copies, long copy_size, global long* all_sums) {
    global long* sums = all_sums + GROUP_ID * copy_size;
    const long cluster_size = n_limbs * (n_features + 1L), stop = share_stop(n_rows);
    for (long start = share_start(n_rows); start < stop; start += STRIDE) {
        uint moved = 0;
        if (start + STRIDE <= stop) {
#pragma unroll
            for (int i = 0; i < STRIDE; i++)
                moved |= (labels[start + i] != counted[start + i]) << i;
        } else {
            for (int i = 0; start + i < stop; i++)
                moved |= (labels[start + i] != counted[start + i]) << i;
        }
        for (; moved; moved &= moved - 1) {
            const long i = start + __builtin_ctz(moved);
            move_row(rows + i * n_features, weights[i * weight_stride], marker, n_features, bottom,
                     n_limbs, sums + max(counted[i], 0) * cluster_size,
                     sums + labels[i] * cluster_size, counted[i] >= 0);
            counted[i] = labels[i];
        }
    }
}
