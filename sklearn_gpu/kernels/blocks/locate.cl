// Maps a few rows at a time to their points, head and tail included, and finds each one's block.
//   LOCATED  rows that are mapped together

typedef PASTE(double, DOUBLE_LANES) doubles;
#define load_doubles PASTE(vload, DOUBLE_LANES)
#define store_doubles PASTE(vstore, DOUBLE_LANES)

// The parts of PointMap.numbers. A matrix is [LANES columns at a time][row][column].
typedef struct {
    global const double *origin, *axes, *seeds, *biases;
    double scale;
    int n_features, width, n_blocks;
} Map;

ALWAYS_INLINE bool has_head(Map map) { return map.width < map.n_features; }

ALWAYS_INLINE Map map_of(global const double* numbers, double scale, int n_features, int width,
                         int n_blocks) {
    Map map = {numbers, numbers + PADDED(n_features), 0, 0, scale, n_features, width, n_blocks};
    map.seeds = map.axes + (has_head(map) ? (long)n_features * PADDED(width) : 0);
    map.biases = map.seeds + (long)width * PADDED(n_blocks);
    return map;
}

ALWAYS_INLINE void multiply_points(global const double* points, int width,
                                   global const double* matrix, int n_columns,
                                   global double* products) {
    for (long first = 0; first < PADDED(n_columns); first += LANES) {
        doubles sums[LOCATED][2];
        UNROLLED(t, LOCATED) sums[t][0] = sums[t][1] = 0;
        for (long j = 0; j < width; j++, matrix += LANES)
            UNROLLED(t, LOCATED)
                UNROLLED(v, 2)
                    sums[t][v] = fma((doubles)points[t * (long)PADDED(width) + j],
                                     load_doubles(v, matrix), sums[t][v]);
        UNROLLED(t, LOCATED)
            UNROLLED(v, 2) store_doubles(sums[t][v], v, products + t * PADDED(n_columns) + first);
    }
}

ALWAYS_INLINE double squared_length(global const double* point, int width) {
    double8 low = 0, high = 0;
    for (long j = 0; j < width; j += 16) {
        low = fma(vload8(0, point + j), vload8(0, point + j), low);
        high = fma(vload8(1, point + j), vload8(1, point + j), high);
    }
    return sum_of_doubles(low + high);
}

// Each score carries its block's number in its last bits, so that one minimum finds both.
ALWAYS_INLINE int nearest_seed(Map map, global const double* products) {
    const long bits = 1023;
    double8 least = DBL_MAX;
    for (int first = 0; first < map.n_blocks; first += 8) {
        const double8 scores = vload8(0, map.biases + first) - vload8(0, products + first);
        const long8 blocks = first + (long8)(0, 1, 2, 3, 4, 5, 6, 7);
        const double8 marked = as_double8(as_long8(scores) & ~bits | blocks);
        least = marked < least ? marked : least;
    }
    const double4 four = least.lo < least.hi ? least.lo : least.hi;
    const double2 two = four.lo < four.hi ? four.lo : four.hi;
    return min(as_long(two.x < two.y ? two.x : two.y) & bits, map.n_blocks - 1L);
}

typedef struct {
    global const double* point;
    double length;  // Of the whole row about the origin, if the point is its head and tail.
    int home;
    Direction direction;
} Located;

// The points last until the group's next call.
ALWAYS_INLINE void locate(Map map, global const x_t* rows, const long ids[LOCATED],
                          global double* scratch, Located found[LOCATED]) {
    const long row_size = PADDED(map.n_features), size = PADDED(map.width);
    global double* points = scratch + GROUP_ID * LOCATED * (row_size + size + PADDED(map.n_blocks));
    global double *heads = points + LOCATED * row_size, *products = heads + LOCATED * size;
    for (int t = 0; t < LOCATED; t++) {
        global const x_t* row = rows + ids[t] * map.n_features;
        found[t].direction = direction_of_x(row, map.n_features);
        load_point(row, found[t].direction, map.n_features, map.origin, map.scale,
                   points + t * row_size);
        found[t].length = found[t].home = 0;
    }
    if (has_head(map)) {
        multiply_points(points, map.n_features, map.axes, map.width, heads);
        for (int t = 0; t < LOCATED; t++) {
            const double whole = squared_length(points + t * row_size, map.n_features);
            const double tail = whole - squared_length(heads + t * size, map.width);
            heads[t * size + map.width - 1] = sqrt(tail > 0 ? tail : 0);
            found[t].length = sqrt(whole);
        }
        points = heads;
    }
    for (int t = 0; t < LOCATED; t++) found[t].point = points + t * size;
    if (map.n_blocks == 1) return;
    multiply_points(points, map.width, map.seeds, map.n_blocks, products);
    for (int t = 0; t < LOCATED; t++)
        found[t].home = nearest_seed(map, products + t * PADDED(map.n_blocks));
}

// One item sorts the numbers that have a home by it. Each block's start at a multiple of `multiple`
// places, after padding of -1, and `starts` counts in those multiples.
kernel void sort_by_home(global const int* homes, int count, int n_blocks, int multiple,
                         global int* starts, global int* order) {
    int next[MOST_BLOCKS];
    for (int block = 0; block < n_blocks; block++) next[block] = 0;
    for (int i = 0; i < count; i++)
        if (homes[i] >= 0) next[homes[i]]++;
    starts[0] = 0;
    for (int block = 0; block < n_blocks; block++) {
        const int first = starts[block] * multiple;
        starts[block + 1] = starts[block] + CEIL_DIV(next[block], multiple);
        for (int i = first + next[block]; i < starts[block + 1] * multiple; i++) order[i] = -1;
        next[block] = first;
    }
    for (int i = 0; i < count; i++)
        if (homes[i] >= 0) order[next[homes[i]]++] = i;
}
