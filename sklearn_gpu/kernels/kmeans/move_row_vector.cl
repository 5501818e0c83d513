// Adds a row's point to one cluster's sums and, if it `leaves` another, takes it from those.

ALWAYS_INLINE void move_row(global const x_t* row, double weight, double marker, int n_features,
                            int bottom, int n_limbs, global long* from, global long* to,
                            bool leaves) {
    const long limb_size = n_features + 1;
    const Direction direction = direction_of_x(row, n_features);
    int j = 0;
    for (; j + 8 <= n_features; j += 8) {
        double8 rest = coordinates(direction, convert_double8(vload8(0, row + j))) * weight;
        for (int limb = n_limbs - 1; limb >= 0; limb--) {
            long8 piece;
            TAKE_PIECE(piece, rest, rounder_of(bottom, limb), as_long8);
            const long at = limb * limb_size + j;
            vstore8(vload8(0, to + at) + piece, 0, to + at);
            if (leaves) vstore8(vload8(0, from + at) - piece, 0, from + at);
        }
    }
    for (; j <= n_features; j++) {
        double rest = (j < n_features ? coordinate(direction, row[j]) : marker) * weight;
        for (int limb = n_limbs - 1; limb >= 0; limb--) {
            long piece;
            TAKE_PIECE(piece, rest, rounder_of(bottom, limb), as_long);
            to[limb * limb_size + j] += piece;
            if (leaves) from[limb * limb_size + j] -= piece;
        }
    }
}
