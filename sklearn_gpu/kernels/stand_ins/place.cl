// Writes rows' stand-ins.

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
