// Giving rows to centres, in rounds. Each takes the rows that are still in block 0.
//   POINTS_PER_CENTRE, ROWS_PER_BLOCK

#define FEWEST_LEFT 64

// A round that isn't needed has no rows and no points, so that its launches do nothing.
typedef struct {
    int n_blocks, first_new_block, most_new_blocks, n_rows, n_points;
} Round;

kernel void start_round(int is_first, global const int* n_distinct, int most_blocks,
                        int most_points, global int* sizes, global int* state) {
    if (ITEM > 0) return;
    const int n_blocks = is_first ? 1 : ((global Round*)state)->n_blocks;
    const int n_left = is_first ? *n_distinct : sizes[0];
    int most = clamp(*n_distinct / ROWS_PER_BLOCK, 2, most_blocks) - n_blocks;
    if (!is_first) most = n_left < FEWEST_LEFT ? 0 : min(most, n_left / POINTS_PER_CENTRE);
    const Round now = {n_blocks, n_blocks, most, most ? n_left : 0,
                       min(min(n_left, POINTS_PER_CENTRE * most), most_points)};
    *(global Round*)state = now;
    if (most) sizes[0] = 0;
}

// The nearest of the round's blocks whose centre covers the item's row, or else block 0.
ALWAYS_INLINE int nearest_cover(Listed own, Listed centres, int first_block,
                                global const int* covers, local Staging* staging) {
    const Direction direction = direction_of_y(row_at(own, ITEM), own.n_features);
    // A row without a correlation would widen a ball beyond the sphere.
    int label = 0, least = DIRECTIONS == 2 ? high_word_of(KEY_WITHOUT_DIRECTION) : INT_MAX;
    for (int first = first_block; first < centres.count; first += RUN) {
        int keys[RUN];
        measure_run(own, direction, listed_from(centres, first), staging, keys);
        UNROLLED(i, RUN) {
            if (first + i < centres.count && keys[i] < least && keys[i] <= covers[first + i]) {
                least = keys[i];
                label = first + i;
            }
        }
    }
    return label;
}

// Takes the round's rows from `start` to `stop`. Those that stay in block 0 are listed in `left`.
kernel void label_rows(global const y_t* rows, int n_features, global const int* numbers,
                       global const int* state, long start, long stop, global const int* centres,
                       global const int* covers, global int* labels, global int* ranks,
                       global int* sizes, global int* left) {
    local Staging staging;
    local int tallies[MOST_BLOCKS];  // A group's rows in each block, and then their first rank.
    const Round now = *(global const Round*)state;
    const Listed all = {rows, numbers, min(stop, (long)now.n_rows), n_features};
    const Listed chosen = {rows, centres, now.n_blocks, n_features};
    for (long first = start + GROUP_ID * GROUP; first < all.count; first += N_GROUPS * GROUP) {
        const Listed own = listed_from(all, first);
        const int label = nearest_cover(own, chosen, now.first_new_block, covers, &staging);
        for (int block = ITEM; block < now.n_blocks; block += GROUP) tallies[block] = 0;
        sync_group();
        const int rank_in_group = ITEM < own.count ? atomic_inc(tallies + label) : 0;
        sync_group();
        for (int block = ITEM; block < now.n_blocks; block += GROUP)
            if (tallies[block]) tallies[block] = atomic_add(sizes + block, tallies[block]);
        sync_group();
        if (ITEM < own.count) {
            const int row = own.numbers[ITEM], rank = tallies[label] + rank_in_group;
            labels[row] = label;
            ranks[row] = rank;
            if (label == 0) left[rank] = row;
        }
        sync_group();
    }
}

kernel void find_starts(global const int* state, global const int* sizes, int most_blocks,
                        global int* n_blocks, global int* starts) {
    FOR_EACH(block, most_blocks + 1) {
        int start = 0;
        for (int before = 0; before < block; before++) start += sizes[before];
        starts[block] = start;
        if (block == 0) *n_blocks = ((global const Round*)state)->n_blocks;
    }
}
