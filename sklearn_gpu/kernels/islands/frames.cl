// Each block's ball, and the frame that it is packed in.

#define RADIUS_IN_FRAME 0x1p23  // Up to twice this. It leaves room for queries 2^38 radii away.

// Finds the high word of each block's greatest key from its centre. Those order as integers.
kernel void measure_radii(global const x_t* rows, int n_features, global const int* distinct,
                          global const int* n_distinct, global const int* labels,
                          global const int* centres, global int* high_words) {
    const long count = *n_distinct;
    FOR_EACH_TEAM(i, count) {
        const int label = labels[distinct[i]];
        const double key = team_pair_key(rows + (long)distinct[i] * n_features,
                                         rows + (long)centres[label] * n_features, n_features);
        const int word = as_long(key) >> 32;
        if (LEADS_TEAM && word > peek(high_words + label)) atomic_max(high_words + label, word);
    }
}

kernel void place_frames(global const x_t* rows, int n_features, global const int* centres,
                         global const int* n_blocks, global const int* high_words, double blur,
                         global double* radii, global double* origins, global double* scales,
                         global float* extremes) {
    FOR_EACH_TEAM(block, *n_blocks) {
        global const x_t* centre = rows + (long)centres[block] * n_features;
        const Direction direction = team_direction_of_x(centre, n_features);
        for (int j = TEAM_RANK; j < n_features; j += TEAM)
            origins[block * n_features + j] = coordinate(direction, READ_VALUE(centre, j));
        if (!LEADS_TEAM) continue;
        radii[block] = sqrt(as_double(((long)high_words[block] + 1) << 32));
        scales[block] = RADIUS_IN_FRAME * scale_for_size(radii[block] + 2 * blur);
        extremes[2 * block] = extremes[2 * block + 1] = 0;
    }
}
