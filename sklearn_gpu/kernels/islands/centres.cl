// Choosing centres among a sample, and giving each row to one. Neither changes a result.

// Leader clustering: the first point in `order` that is left becomes a centre, and covers the
// points within a multiple of its own spacing. Each group tries one multiple, and counts up to most
// + 1.
kernel void choose_centres(global const double* keys, int n_points, global const int* order,
                           global const double* spacings, global const double* multiples, int most,
                           global int* centres, global int* n_centres) {
    local int first_left;
    uint covered = 0;  // A bit for each of the item's points.
    int next = 0, count = 0;
    for (; next < n_points && count < most; count++) {
        const long centre = order[next];
        const double cover = spacings[centre] * multiples[GROUP_ID];
        sync_group();
        if (ITEM == 0) {
            centres[GROUP_ID * most + count] = centre;
            first_left = n_points;
        }
        sync_group();
        int own_first = n_points;
        for (int i = ITEM; i < n_points; i += GROUP) {
            covered |= (uint)(i == next || keys[centre * n_points + order[i]] <= cover)
                       << i / GROUP;
            if (!(covered >> i / GROUP & 1)) own_first = min(own_first, i);
        }
        atomic_min(&first_left, own_first);
        sync_group();
        next = first_left;
    }
    if (ITEM == 0) n_centres[GROUP_ID] = count + (next < n_points);
}

// A row joins the nearest centre that covers it, or else block 0, and is then listed in `left`.
kernel void label_rows(global const double* keys, global const int* numbers, long n_rows,
                       global const double* covers, int n_centres, int width, int first_label,
                       global int* labels, global int* ranks, global int* sizes, global int* left) {
    FOR_EACH(i, n_rows) {
        int label = 0;
        double least = INFINITY;
        for (int centre = 0; centre < n_centres; centre++) {
            const double key = keys[i * width + centre];
            if (key <= covers[centre] && key < least) {
                least = key;
                label = first_label + centre;
            }
        }
        const int row = numbers[i], rank = atomic_inc(sizes + label);
        labels[row] = label;
        ranks[row] = rank;
        if (label == 0) left[rank] = row;
    }
}

// `radii` gets the high word of each block's greatest key from its centre. Those order as integers.
kernel void measure_radii(global const y_t* rows, int n_features, global const int* distinct,
                          long n_distinct, global const int* labels, global const int* centres,
                          global int* radii) {
    FOR_EACH_TEAM(i, n_distinct) {
        const int label = labels[distinct[i]];
        const double key = team_pair_key(rows + (long)distinct[i] * n_features,
                                         rows + (long)centres[label] * n_features, n_features);
        const int high_word = as_long(key) >> 32;
        if (LEADS_TEAM && high_word > peek(radii + label)) atomic_max(radii + label, high_word);
    }
}
