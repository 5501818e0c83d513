// Rough keys between listed rows, which only decide how rows are divided. An item takes one row,
// and its group takes a run of others at a time, through local memory.
//
// A key is kept as the high word of its float64. Those order as integers.

#define RUN 16
#define CHUNK 8  // Features between two barriers.

ALWAYS_INLINE int high_word_of(double key) { return as_long(key) >> 32 & INT_MAX; }

typedef struct {
    global const y_t* rows;
    global const int* numbers;
    long count;
    int n_features;
} Listed;

ALWAYS_INLINE Listed listed_from(Listed all, long first) {
    const Listed rest = {all.rows, all.numbers + first, all.count - first, all.n_features};
    return rest;
}

// Past the end of the list, it is the last row.
ALWAYS_INLINE global const y_t* row_at(Listed listed, long i) {
    return listed.rows + (long)listed.numbers[min(i, listed.count - 1)] * listed.n_features;
}

typedef struct {
    double others[CHUNK][RUN], own[CHUNK][GROUP + 2];  // The padding spares bank conflicts.
    Direction of_others[RUN];
} Staging;

// Gives the keys from the item's row in `own`, with this direction, to the first run of others.
ALWAYS_INLINE void measure_run(Listed own, Direction direction, Listed others,
                               local Staging* staging, int* keys) {
    const int n_features = own.n_features, down = ITEM / CHUNK, across = ITEM % CHUNK;
#if DIRECTIONS
    sync_group();
    if (TEAM_ID < RUN) {
        const Direction found = team_direction_of_y(row_at(others, TEAM_ID), n_features);
        if (LEADS_TEAM) staging->of_others[TEAM_ID] = found;
    }
#endif
    double sums[RUN] = {0};
    for (int start = 0; start < n_features; start += CHUNK) {
        const int size = min(n_features - start, CHUNK), feature = start + min(across, size - 1);
        double values[CHUNK];
        UNROLLED(i, CHUNK) values[i] = READ_VALUE(row_at(own, i * GROUP / CHUNK + down), feature);
        const double other = READ_VALUE(row_at(others, down % RUN), feature);
        sync_group();
        UNROLLED(i, CHUNK) staging->own[across][i * GROUP / CHUNK + down] = values[i];
        if (down < RUN) staging->others[across][down] = CENTRED(staging->of_others[down], other);
        sync_group();
        for (int j = 0; j < size; j++) {
            const double x = CENTRED(direction, staging->own[j][ITEM]);
            UNROLLED(i, RUN) {
                const double y = staging->others[j][i];
                sums[i] = DIRECTIONS ? fma(x, y, sums[i]) : fma(x - y, x - y, sums[i]);
            }
        }
    }
    UNROLLED(i, RUN) {
#if DIRECTIONS
        sums[i] = key_of_products(sums[i],
                                  direction.squared_length * staging->of_others[i].squared_length);
#endif
        keys[i] = high_word_of(sums[i]);
    }
}
