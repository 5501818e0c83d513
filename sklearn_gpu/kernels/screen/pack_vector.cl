// Packs each row as int16 codes times a float32 unit of its own. A word is two features.

#define LONGEST_CODES 46339.0  // Its square fits an int, so no dot product overflows.
#define GREATEST_CODE 32766.0
#define ROUNDER 0x1.8p52  // Adding and subtracting it rounds to an integer.

ALWAYS_INLINE double add_lanes(double8 v) {
    const double4 halves = v.lo + v.hi;
    return (halves.s0 + halves.s1) + (halves.s2 + halves.s3);
}

ALWAYS_INLINE double8 greater(double8 a, double8 b) { return a > b ? a : b; }

// Features j to j + 7 in the frame, and zero past the last.
ALWAYS_INLINE double8 shifted(global const x_t* row, Direction direction,
                              global const double* origin, double scale, int j, int n_features) {
    if (j + 8 <= n_features)
        return (coordinates(direction, READ_DOUBLES(row, j)) - vload8(0, origin + j)) * scale;
#define LANE(i) \
    j + i < n_features ? coordinate(direction, READ_VALUE(row, j + i)) - origin[j + i] : 0.0
    return (double8)(LANE(0), LANE(1), LANE(2), LANE(3), LANE(4), LANE(5), LANE(6), 0.0) * scale;
}

kernel void pack(global const x_t* rows, long n_rows, int n_features, long step,
                 global const double* origin, double scale, int are_queries, int panel_rows,
                 int n_words, global word_t* words, global float* units, global float* norms,
                 global float* residuals, global float* extremes, long first_panel, long n_panels) {
    Extremes seen = {0, 0};
    const double longest = LONGEST_CODES - sqrt((double)n_features) / 2;
    FOR_EACH(task, n_panels) {
        const long panel = first_panel + task;
        long source = panel * panel_rows * step % n_rows;
        if ((panel + 1) * panel_rows > n_rows)
            for (long i = 0; i < (long)panel_rows * n_words; i++)
                words[panel * panel_rows * n_words + i] = 0;
        for (int lane = 0; lane < panel_rows; lane++) {
            const long position = panel * panel_rows + lane;
            if (position >= n_rows) {
                units[position] = 0;
                describe_unstored(true, 0, norms + position, residuals + position);
                continue;
            }
            global word_t* column = words + panel * panel_rows * n_words + lane;
            global const x_t* row = rows + source * n_features;
            source += source + step < n_rows ? step : step - n_rows;
            for (int j = 0; j < min(n_features, 128); j += 64 / sizeof(x_t))
                __builtin_prefetch(rows + source * n_features + j);

            const Direction direction = direction_of_x(row, n_features);
            const double mark = mark_of(direction, are_queries, scale);
            double8 squares = 0, peaks = 0;
            for (int j = 0; j < n_features; j += 8) {
                const double8 values = shifted(row, direction, origin, scale, j, n_features);
                squares += values * values;
                peaks = greater(peaks, values * values);
            }
            const double squared_norm = add_lanes(squares);
            if (!is_stored(squared_norm)) {
                for (int word = 0; word < n_words; word++) column[word * panel_rows] = 0;
                units[position] = 0;
                describe_unstored_with_mark(false, squared_norm, mark, norms + position,
                                            residuals + position, &seen);
                continue;
            }

            peaks = greater(peaks, peaks.s45670123);
            peaks = greater(peaks, peaks.s23016745);
            peaks = greater(peaks, peaks.s10325476);
            const double for_norm = squared_norm * (1 / (longest * longest));
            const double for_peak = peaks.s0 * (1 / (GREATEST_CODE * GREATEST_CODE));
            const double unit = (float)sqrt(for_norm > for_peak ? for_norm : for_peak),
                         inverse = 1 / unit;
            double8 code_squares = 0, error_squares = 0;
            for (int j = 0; j < n_features; j += 8) {
                const double8 exact =
                    shifted(row, direction, origin, scale, j, n_features) * inverse;
                const double8 raised = exact + ROUNDER, codes = raised - ROUNDER;
                code_squares += codes * codes;
                error_squares += (exact - codes) * (exact - codes);
                const int4 pairs = as_int4(convert_short8(as_int16(raised).even));
#pragma unroll
                for (int word = 0; word < 4; word++)
                    if (j / 2 + word < n_words) column[(j / 2 + word) * panel_rows] = pairs[word];
            }
            units[position] = unit;
            describe_stored(add_lanes(code_squares) * unit * unit + mark,
                            add_lanes(error_squares) * unit * unit, norms + position,
                            residuals + position, &seen);
        }
    }
    publish(seen, extremes);
}
