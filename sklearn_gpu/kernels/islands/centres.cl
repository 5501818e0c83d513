// Choosing a round's centres among its *points*, a sample of its rows. No choice changes a result.
//
// An *entry* is a rough key with a point's number in its low bits, so one minimum finds both.
//   MOST_POINTS  a power of two
//   N_MULTIPLES  of a centre's spacing, that are tried for its cover

#define NEIGHBOURS 3     // A point's spacing is its key to the last of these.
#define SPARE_COVER 4.0  // For the rows that lie a little beyond the sample.
#define OWN_POINTS (MOST_POINTS / GROUP)
#define NO_ENTRY INT_MAX

ALWAYS_INLINE int entry_of(int key, int point) { return (key & -MOST_POINTS) | point; }
ALWAYS_INLINE int point_of(int entry) { return entry % MOST_POINTS; }
ALWAYS_INLINE double key_in(int entry) {
    return as_double((long)(entry | (MOST_POINTS - 1)) << 32);
}

// The multiples are 4, 8, 16 and so on, as distances.
ALWAYS_INLINE double cover_of(int spacing, int multiple) {
    return key_in(spacing) * (16 << 2 * multiple);
}

ALWAYS_INLINE void read_entries(global const int* keys, int n_points, int* own) {
    UNROLLED(i, OWN_POINTS) {
        const int point = i * GROUP + ITEM;
        own[i] = point < n_points ? entry_of(keys[point], point) : NO_ENTRY;
    }
}

// Removes the least of the group's entries, and returns it.
ALWAYS_INLINE int take_least(int* own, local int* least) {
    int own_least = NO_ENTRY;
    UNROLLED(i, OWN_POINTS) own_least = min(own_least, own[i]);
    sync_group();
    if (ITEM == 0) *least = NO_ENTRY;
    sync_group();
    if (own_least != NO_ENTRY) atomic_min(least, own_least);
    sync_group();
    const int taken = *least;
    UNROLLED(i, OWN_POINTS) own[i] = own[i] == taken ? NO_ENTRY : own[i];
    return taken;
}

// Writes the keys from the points between `start` and `stop` to all of them.
kernel void measure_points(global const y_t* rows, int n_features, global const int* numbers,
                           global const int* state, int start, int stop, global int* keys) {
    local Staging staging;
    const int n_points = ((global const Round*)state)->n_points;
    const Listed points = {rows, numbers, n_points, n_features};
    const int n_tiles = CEIL_DIV(n_points, GROUP), end = min(stop, n_points);
    const int n_shares = min(CEIL_DIV((int)N_GROUPS, max(n_tiles, 1)), CEIL_DIV(end - start, RUN));
    for (int task = GROUP_ID; task < n_tiles * n_shares; task += N_GROUPS) {
        const Listed own = listed_from(points, task % n_tiles * GROUP);
        const int point = task % n_tiles * GROUP + ITEM;
        const Direction direction = direction_of_y(row_at(own, ITEM), n_features);
        for (int first = start + task / n_tiles * RUN; first < end; first += n_shares * RUN) {
            int found[RUN];
            measure_run(own, direction, listed_from(points, first), &staging, found);
            UNROLLED(i, RUN) {
                if (point < n_points && first + i < end)
                    keys[(first + i) * n_points + point] = found[i];
            }
        }
    }
}

kernel void find_spacings(global const int* keys, global const int* state, global int* spacings) {
    local int least;
    const int n_points = ((global const Round*)state)->n_points;
    for (int point = GROUP_ID; point < n_points; point += N_GROUPS) {
        int own[OWN_POINTS], nearest = 0;
        read_entries(keys + point * n_points, n_points, own);
        for (int i = 0; i < min(NEIGHBOURS + 1, n_points); i++) nearest = take_least(own, &least);
        if (ITEM == 0) spacings[point] = nearest;
    }
}

// Leader clustering: the densest point that is left becomes a centre, and covers the points within
// a multiple of its own spacing. Each group tries one multiple, and counts one centre too many if
// they don't cover all.
kernel void try_centres(global const int* keys, global const int* spacings, global const int* state,
                        global int* tried, global int* n_tried) {
    local int least;
    const Round now = *(global const Round*)state;
    int own[OWN_POINTS], count = 0;
    read_entries(spacings, now.n_points, own);
    int centre = take_least(own, &least);
    for (; centre != NO_ENTRY && count < now.most_new_blocks; count++) {
        if (ITEM == 0) tried[GROUP_ID * MOST_BLOCKS + count] = centre;
        global const int* from_centre = keys + point_of(centre) * now.n_points;
        const int cover = high_word_of(cover_of(centre, GROUP_ID));
        UNROLLED(i, OWN_POINTS) {
            if (from_centre[min(i * GROUP + ITEM, now.n_points - 1)] <= cover) own[i] = NO_ENTRY;
        }
        centre = take_least(own, &least);
    }
    if (ITEM == 0) n_tried[GROUP_ID] = count + (centre != NO_ENTRY);
}

// The least multiple that covers all points, or else the least.
ALWAYS_INLINE int best_multiple(global const int* n_tried, int most) {
    for (int multiple = 0; multiple < N_MULTIPLES; multiple++)
        if (n_tried[multiple] <= most) return multiple;
    return 0;
}

// One group makes blocks of the centres whose spacing is at most `sparsest` times the median. They
// were tried densest first, so those that pass have no gaps between them.
kernel void accept_centres(global const int* numbers, global const int* spacings,
                           global const int* tried, global const int* n_tried, double sparsest,
                           global int* state, global int* centres, global int* covers) {
    global Round* now = (global Round*)state;
    const int n_points = now->n_points, best = best_multiple(n_tried, now->most_new_blocks);
    for (int i = ITEM; i < min(n_tried[best], now->most_new_blocks); i += GROUP) {
        const int centre = tried[best * MOST_BLOCKS + i], block = now->first_new_block + i;
        const int much_denser = high_word_of(key_in(centre) / sparsest);
        int n_much_denser = 0;
#pragma unroll 16
        for (int point = 0; point < n_points; point++)
            n_much_denser += spacings[point] < much_denser;
        if (i > 0 && n_much_denser > n_points / 2) break;
        centres[block] = numbers[point_of(centre)];
        if (block == 1) centres[0] = centres[1];
        covers[block] = high_word_of(SPARE_COVER * cover_of(centre, best));
        atomic_max(&now->n_blocks, block + 1);
    }
}
