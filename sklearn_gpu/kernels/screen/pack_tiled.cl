// Packs each row. Adjacent teams take adjacent rows, so that a panel's stores are close.
//   N_SHARERS  items that take a row together

#define ROWS_PER_GROUP (GROUP / N_SHARERS)

ALWAYS_INLINE double over_row(double value, bool takes_greatest, local double* parts) {
#if N_SHARERS > 1
    sync_group();
    parts[ITEM] = value;
    sync_group();
    value = 0;
    for (int i = 0; i < N_SHARERS; i++) {
        const double part = parts[ITEM - ITEM % N_SHARERS + i];
        value = takes_greatest ? fmax(value, part) : value + part;
    }
#endif
    return value;
}

kernel void pack(global const x_t* rows, long n_rows, int n_features, long step,
                 global const double* origin, double scale, int are_queries, int panel_rows,
                 int n_words, global word_t* words, global float* units, global float* norms,
                 global float* residuals, global float* extremes) {
    local double parts[GROUP];
    if (scale == 0) scale = origin[n_features];  // The host doesn't know it yet.
    Extremes seen = {0, 0};
    const int share = ITEM % N_SHARERS;
    const long n_positions = CEIL_DIV(n_rows, panel_rows) * panel_rows;
    for (long first = GROUP_ID * ROWS_PER_GROUP; first < n_positions;
         first += N_GROUPS * ROWS_PER_GROUP) {
        const long position = first + ITEM / N_SHARERS;
#if N_SHARERS == 1
        if (position >= n_positions) break;  // The group takes two panels, and may lack one.
#endif
        global const x_t* row = rows + position * step % n_rows * n_features;
        const int lane = position % panel_rows;
        global word_t* column = words + (position - lane) * n_words + lane;
        const Direction direction = direction_of_x(row, n_features);
        const double mark = mark_of(direction, are_queries, scale);
#define EXACT(j) ((coordinate(direction, READ_VALUE(row, j)) - origin[j]) * scale)
        double peak = 0, squared_norm = 0, squared_residual = 0;
#if FEATURES_PER_WORD > 1
#pragma unroll 8
        for (int j = share; j < n_features; j += N_SHARERS) peak = fmax(peak, fabs(EXACT(j)));
        peak = over_row(peak, true, parts);
#endif
        const double unit = unit_for_peak(peak), inverse = 1 / unit;
#pragma unroll 8
        for (int word = share; word < n_words; word += N_SHARERS) {
            double codes[FEATURES_PER_WORD];
            UNROLLED(i, FEATURES_PER_WORD) {
                const int j = word * FEATURES_PER_WORD + i;
                const double exact = j < n_features ? EXACT(j) : 0;
                const double rounded = (codes[i] = code_of(exact * inverse)) * unit;
                squared_norm += rounded * rounded;
                squared_residual += (exact - rounded) * (exact - rounded);
            }
            column[(long)word * panel_rows] = word_of(codes);
        }
        squared_norm = over_row(squared_norm, false, parts);
        squared_residual = over_row(squared_residual, false, parts);
        const bool stored = position < n_rows && is_stored(squared_norm);
        if (!stored)
            for (int j = share; j < n_words; j += N_SHARERS) column[(long)j * panel_rows] = 0;
        if (share == 0) units[position] = stored ? unit : 1;
        if (share == 0 && stored) {
            describe_stored(squared_norm + mark, squared_residual, norms + position,
                            residuals + position, &seen);
        } else if (share == 0) {
            describe_unstored_with_mark(position >= n_rows, squared_norm, mark, norms + position,
                                        residuals + position, &seen);
        }
    }
    publish(seen, extremes);
}
