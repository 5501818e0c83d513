// Packs each row as float32. An item takes a row, so that a panel's stores are adjacent.

kernel void pack(global const x_t* rows, long n_rows, int n_features, long step,
                 global const double* origin, double scale, int are_queries, int panel_rows,
                 int n_words, global word_t* words, global float* units, global float* norms,
                 global float* residuals, global float* extremes) {
    Extremes seen = {0, 0};
    const long n_positions = CEIL_DIV(n_rows, panel_rows) * panel_rows;
    for (long position = get_global_id(0); position < n_positions; position += get_global_size(0)) {
        global const x_t* row = rows + position * step % n_rows * n_features;
        const int lane = position % panel_rows;
        global word_t* column = words + (position - lane) * n_words + lane;
        const Direction direction = direction_of_x(row, n_features);
        const double mark = mark_of(direction, are_queries, scale);
        double squared_norm = 0, squared_residual = 0;
#pragma unroll 8
        for (int j = 0; j < n_features; j++) {
            const double exact = (coordinate(direction, row[j]) - origin[j]) * scale;
            const float rounded = exact;
            column[(long)j * panel_rows] = rounded;
            squared_norm += (double)rounded * rounded;
            squared_residual += (exact - rounded) * (exact - rounded);
        }
        units[position] = 1;
        if (position < n_rows && is_stored(squared_norm)) {
            describe_stored(squared_norm + mark, squared_residual, norms + position,
                            residuals + position, &seen);
        } else {
            for (int j = 0; j < n_features; j++) column[(long)j * panel_rows] = 0;
            describe_unstored_with_mark(position >= n_rows, squared_norm, mark, norms + position,
                                        residuals + position, &seen);
        }
    }
    publish(seen, extremes);
}
