// What a search keeps for each query, by its *place*: its number or, in a mutual search, its
// position among the rows.

// Whether rows may have limits of their own, by position.
#define LIMITS_ROWS (IS_MUTUAL || IS_LABELLING)

typedef struct {
    global const x_t* values;
    global const y_t* rows;
    global const int *order, *next_copies;             // Of the rows. No row is followed by row 0.
    global const double *directions, *row_directions;  // By the query's number, and the row's.
    global const float* slacks;
    global float *limits, *row_limits;  // On the squared distance between points.
    global double* keys;                // A heap for each query, or its squared radius.
    global int* ids;                    // The heap's rows, or a list of candidates.
    global int* counts;                 // The heap's lock, or the list's length.
    int room, n_features;
    double scale, growth;
    global const float* travels;  // Of centres: see owners.cl.
} Queries;

ALWAYS_INLINE long query_at(global const int* order, long place) {
    return IS_MUTUAL ? order[place] : place;
}

typedef struct {
    global const x_t* x;
    global const y_t* y;
    Direction of_x, of_y;
} Pair;

ALWAYS_INLINE Pair pair_of(const Queries* all, long query, long row) {
    const Pair pair = {all->values + query * all->n_features, all->rows + row * all->n_features,
                       kept_direction(all->directions, query),
                       kept_direction(all->row_directions, row)};
    return pair;
}

// No row that float64 puts at `key` or nearer has a point beyond this squared distance.
ALWAYS_INLINE float limit_for(double key, double scale, float slack, double growth) {
    const double distance = sqrt(key) * scale + slack;
    return distance * distance * growth + UNDERFLOW_ERROR;
}

// Maps the queries at `count` places from `first`. One that isn't valid gets a slack of NaN, and a
// limit that no pair passes. Unless it `starts` the search, it only writes their points.
kernel void locate_queries(global const x_t* values, global const int* order, long first,
                           long count, int starts, global const double* numbers, double scale,
                           int n_features, int width, int n_blocks, double blur, double head_error,
                           double growth, global double* scratch, global double* points,
                           global int* homes, global double* directions, global float* slacks,
                           global float* limits, global double* keys, global int* ids,
                           global int* counts, int room, global int* counters) {
    const Map map = map_of(numbers, scale, n_features, width, n_blocks);
    if (GROUP_ID == 0) counters[0] = counters[1] = counters[2] = 0;
    FOR_EACH(task, CEIL_DIV(count, LOCATED)) {
        long queries[LOCATED];
        Located found[LOCATED];
        for (int t = 0; t < LOCATED; t++)
            queries[t] = max(query_at(order, first + min(task * LOCATED + t, count - 1)), 0L);
        locate(map, values, queries, scratch, found);
        for (long t = 0, i = task * LOCATED; t < LOCATED && i < count; t++, i++) {
            for (long j = 0; j < PADDED(width); j += 8)
                vstore8(vload8(0, found[t].point + j), 0, points + i * PADDED(width) + j);
            if (!starts) continue;
            const long place = first + i, query = query_at(order, place);
            global const x_t* own = values + queries[t] * n_features;
            int is_valid = query >= 0;
            for (long j = 0; j < n_features; j++)
                is_valid &= sizeof(x_t) == 8 ? fabs((double)READ_VALUE(own, j)) <= 1e150
                                             : fabs((float)READ_VALUE(own, j)) <= FLT_MAX;
            homes[i] = found[t].home;
            counts[place] = 0;
            slacks[place] = is_valid ? blur * scale + 2 * head_error * found[t].length : NAN;
            limits[place] = -INFINITY;
            if (!is_valid) continue;
            const bool has_direction = found[t].direction.exists;
            if (!IS_MUTUAL) keep_direction(directions, query, found[t].direction);
#if IS_WITHIN
            if (has_direction || keys[query] >= KEY_WITHOUT_DIRECTION)
                limits[place] = limit_for(keys[query], scale, slacks[place], growth);
#elif !IS_LABELLING
            for (long j = query * room; j < (query + 1) * room; j++) {
                ((global key_t*)keys)[j] = key_of(INFINITY);
                ids[j] = NO_ID;
            }
            if (has_direction) limits[place] = INFINITY;
#endif
        }
    }
}
