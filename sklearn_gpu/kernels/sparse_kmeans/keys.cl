// The key between a sparse row and a listed centre, with the bits of `pair_key`.

// The tables of one centre, if it `has` any.
typedef struct {
    bool has;
    global const long *tables, *first_steps;
} Leaps;

// Adds the terms of a lane's features where only the centre has a value.
ALWAYS_INLINE double add_listed(double sum, Centre centre, Leaps leaps, int lane, int from,
                                int to) {
    const int lane_words = centre.lane_words;
    global const double *list = centre.lists + LANE_START(lane),
                        *running = centre.running + LANE_START(lane);
    if (from == to) return sum;
    if (from == 0 && sum == 0) return running[to - 1];
    if (!leaps.has) return add_squares(sum, list, from, to);
    return leap_over_squares(sum, list, from, to,
                             leaps.tables + 2 * BINADES * leaps.first_steps[lane],
                             running[centre.counts[lane] - 1]);
}

ALWAYS_INLINE double centre_value(Centre centre, global const int* places, int n_features,
                                  int column) {
    return entry_at(centre, lane_of(column, n_features), places[column]).value;
}

ALWAYS_INLINE double stored_product(Row row, Centre centre, global const int* places,
                                    int n_features) {
    double product;
    ADD_STORED(product, row,
               (row.values[e] * row.scale) *
                   (centre_value(centre, places, n_features, row.columns[e]) * centre.scale))
    return product;
}

ALWAYS_INLINE double stored_key(Row row, Centre centre, Leaps leaps, global const int* places,
                                int n_features) {
    if (DIRECTIONS)
        return key_of_products(stored_product(row, centre, places, n_features),
                               row.squared_length * centre.squared_length);
    const int whole = n_features / 8 * 8;
    double s[8] = {0};
    int n_added[8] = {0}, e = 0;
    for (; e < row.n_stored && row.columns[e] < whole; e++) {
        const int lane = row.columns[e] % 8;
        const Entry entry = entry_at(centre, lane, places[row.columns[e]]);
        s[lane] = add_listed(s[lane], centre, leaps, lane, n_added[lane], entry.before) +
                  squared_gap(row.values[e], entry.value);
        n_added[lane] = entry.through;
    }
#pragma unroll 1
    for (int lane = 0; lane < 8; lane++)
        s[lane] = add_listed(s[lane], centre, leaps, lane, n_added[lane], centre.counts[lane]);
    double total = COMBINE_ARRAY(s);
    IN_ORDER for (int j = whole; j < n_features; j++) {
        const double value = e < row.n_stored && row.columns[e] == j ? row.values[e++] : 0;
        total += squared_gap(value, entry_at(centre, 8, places[j]).value);
    }
    return total;
}

// For a key that is seldom wanted, and so has no tables.
ALWAYS_INLINE double plain_key(Row row, Centre centre, global const int* places, int n_features) {
    const Leaps none = {false, 0, 0};
    return stored_key(row, centre, none, places, n_features);
}

// It holds a key.
typedef struct {
    double low, high;
} Range;

// From a float64 product, which reads only the row's own columns.
ALWAYS_INLINE Range range_of_key(Row row, Centre centre, global const int* places, int n_features) {
    const double product = stored_product(row, centre, places, n_features);
    const double squares = row.squared_length + centre.squared_length;
    const double key = DIRECTIONS
                           ? key_of_products(product, row.squared_length * centre.squared_length)
                           : squares - 2 * product;
    const double error = DIRECTIONS ? 0 : (n_features + 8) * 0x1p-50 * squares + 0x1p-1000;
    const Range range = {key - error, key + error};
    return range;
}

// Tells whether all keys of a range have one root in float32.
ALWAYS_INLINE bool has_one_root(Range range) {
    return range.low > 0 && (float)sqrt(range.low) == (float)sqrt(range.high);
}

kernel void measure_rows(global const long* starts, global const int* columns,
                         global const x_t* values, global double* lengths, long n_rows,
                         int n_features) {
    FOR_EACH(i, n_rows) {
        const Row row = ROW(i);
        double total, scale = 1;
        if (DIRECTIONS && sizeof(x_t) == 8) {
            ADD_STORED(total, row, fabs((double)row.values[e]))
            scale = scale_for_size(total);
        }
        ADD_STORED(total, row, (row.values[e] * scale) * (row.values[e] * scale))
        lengths[2 * i] = scale;
        lengths[2 * i + 1] = total;
    }
}

// Writes the keys to the centres from `first_centre` on: to each row's own if it is among them, or
// without `has_labels` to them all, as [centre][row]. If they are `for_roots` in float32, any key
// with the same root will do.
kernel void find_keys(global const long* starts, global const int* columns,
                      global const x_t* values, global const double* lengths, long n_rows,
                      global const int* places, int n_features, global const uint* bits,
                      global const double* numbers, int lane_words, int first_centre, int n_centres,
                      int has_tables, global const long* first_steps, global const long* tables,
                      int has_labels, global const int* labels, int for_roots,
                      global double* keys) {
    FOR_EACH(task, n_rows * (has_labels ? 1 : n_centres)) {
        const int own = has_labels ? labels[task] - first_centre : task / n_rows;
        if (own < 0 || own >= n_centres) continue;
        const Leaps leaps = {has_tables != 0, tables, first_steps + (long)8 * own};
        const Row row = ROW(has_labels ? task : task - own * n_rows);
        const Centre centre = CENTRE(first_centre + own);
        Range range = {0, 0};
        if (for_roots) range = range_of_key(row, centre, places, n_features);
        keys[task] =
            has_one_root(range) ? range.low : stored_key(row, centre, leaps, places, n_features);
    }
}
