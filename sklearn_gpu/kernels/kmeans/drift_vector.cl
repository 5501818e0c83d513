// Readies the centres for a pruned assignment: puts them in groups, and measures how they moved.

// Where a centre's first word is, among the tiles.
ALWAYS_INLINE long first_word(long centre, int n_words) {
    return centre / TILE * TILE * n_words + centre % TILE;
}

// Copies the packed centres in the order of `numbers`, padding last. Writes how far at most each
// centre, and each group's, is from `previous`, which it then replaces. `drifts` goes by label + 1:
// its first entry, for rows without a label, stays infinite.
kernel void follow_centres(global const y_t* centres, int n_centres, int n_features, int n_words,
                           global const word_t* words, global const float* units,
                           global const float* norms, global const int* numbers, int group_size,
                           global word_t* grouped_words, global float* grouped_units,
                           global float* grouped_norms, global x_t* previous, double scale,
                           double blur, global float* drifts, global float* group_drifts) {
    const long n_padded = CEIL_DIV((long)n_centres, TILE) * TILE;
    FOR_EACH(group, CEIL_DIV(n_padded, group_size)) {
        float greatest = 0;
        for (long place = group * group_size; place < min((group + 1) * group_size, n_padded);
             place++) {
            const long label = place < n_centres ? numbers[place] : place;
            grouped_units[place] = units[label];
            grouped_norms[place] = norms[label];
            global word_t* to = grouped_words + first_word(place, n_words);
            global const word_t* from = words + first_word(label, n_words);
            for (long word = 0; word < n_words; word++) to[word * TILE] = from[word * TILE];
            if (place >= n_centres) continue;

            global const y_t* centre = centres + label * n_features;
            global x_t* before = previous + label * n_features;
            const double distance = sqrt(pair_key(before, centre, n_features)) * scale;
            const float drift = (distance + blur + LEAST_NORM) * (1 + 4 * ROUNDING);
            drifts[label + 1] = drift;
            greatest = max(greatest, drift);
            for (int j = 0; j < n_features; j++) before[j] = centre[j];
        }
        group_drifts[group] = greatest;
    }
}
