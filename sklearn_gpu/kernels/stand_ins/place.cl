// Writes rows' stand-ins, or measures those that weren't kept.

kernel void find_longest(global const x_t* rows, long n_rows, int n_features, global double* c) {
    double longest = 0;
    FOR_EACH(i, n_rows) longest = fmax(longest, length_of(rows + i * n_features, n_features));
    raise_rows_margin(c, longest);
}

// Queries keep their margins, and fitted rows only the greatest.
kernel void place(global const x_t* rows, long n_rows, int n_features, global double* c,
                  int are_queries, global point_t* points, global double* margins) {
    const int n_coordinates = N_COORDINATES(n_features);
    double greatest = 0;
    FOR_EACH(i, n_rows) {
        global const x_t* row = rows + i * n_features;
        const double length = STAND_IN == EXTENDED ? length_of(row, n_features) : 0;
        double margin = 0, eight[8];
        for (int first = 0; first < n_coordinates; first += 8) {
            margin += place_eight(c, row, n_features, first, are_queries, length, eight);
            UNROLLED(j, 8)
                if (first + j < n_coordinates) points[i * n_coordinates + first + j] = eight[j];
        }
        if (are_queries) margins[i] = margin;
        greatest = fmax(greatest, margin);
    }
    if (!are_queries && STAND_IN != EXTENDED) raise_rows_margin(c, greatest);
}

// The squared distances from queries' stand-ins to those that `place` gives their listed rows. The
// pairs are numbered through all the lists, and `stops` tells where each list ends.
kernel void measure_listed(global const x_t* rows, int n_features, global const double* c,
                           global const point_t* queries, global const long* stops, int n_queries,
                           long first_pair, long n_pairs, global const int* listed, int capacity,
                           global double* keys) {
    const int n_coordinates = N_COORDINATES(n_features);
    FOR_EACH(i, n_pairs) {
        const long pair = first_pair + i;
        long query = 0;
        for (long last = n_queries - 1; query < last;) {
            const long middle = (query + last) / 2;
            if (stops[middle] > pair)
                last = middle;
            else
                query = middle + 1;
        }
        const long slot = query * capacity + stops[query] - 1 - pair;
        global const x_t* row = rows + (long)listed[slot] * n_features;
        const double length = STAND_IN == EXTENDED ? length_of(row, n_features) : 0;
        double eight[8], s[8] = {0};
        for (int first = 0; first < n_coordinates; first += 8) {
            place_eight(c, row, n_features, first, false, length, eight);
            UNROLLED(j, 8) {
                if (first + j >= n_coordinates) continue;
                const double gap =
                    (double)(point_t)eight[j] - queries[query * n_coordinates + first + j];
                s[j] += gap * gap;
            }
        }
        keys[slot] = COMBINE_SUMS(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]);
    }
}
