// Writes rows as points in panels. The last row fills the padding.
kernel void pack(global const x_t* rows, long n_rows, long n_padded, int n_features,
                 global const double* origin, global double* panels) {
    FOR_EACH(i, n_padded) {
        global const x_t* row = rows + min(i, n_rows - 1) * n_features;
        global double* point = panels + place_of(i, n_features);
        const Direction direction = direction_of_x(row, n_features);
        double squared_length = 0;
        IN_ORDER for (int j = 0; j < n_features; j++, point += PANEL) {
            const double value = coordinate(direction, row[j]) - origin[j];
            *point = value;
            squared_length = fma(value, value, squared_length);
        }
#if HAS_GAPS
        for (int first = 0; first < n_features; first += WORD_BITS, point += PANEL) {
            int word = 0;
            for (int j = first; j < min(first + WORD_BITS, n_features); j++)
                word |= (row[j] == row[j]) << (j - first);
            *point = WORD_OFFSET + word;
        }
#else
        *point = direction.exists ? squared_length : -(double)INFINITY;
#endif
    }
}
