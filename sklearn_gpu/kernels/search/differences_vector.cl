// Search by rough distances: the squares of direct differences, added in the rows' own precision.
//
// They are between points. Queries are in the lanes, so rows are read where they are. A pair that
// passes is re-scored at once, and offered to its query's heap: no list can overflow.
//   real_t, flag_t  double and long if either side is double, or else float and int
//   LANES           of them fill a vector register. A panel of queries fills two
//   TILE, RUN       rows that are scored together, and that are visited together
//   MOST_PANELS     in a task

#define PANEL (2 * LANES)
#define load_lanes PASTE(vload, LANES)

typedef PASTE(real_t, LANES) reals;
typedef PASTE(flag_t, LANES) flags;

kernel void transpose_queries(global const x_t* queries, long n_queries, int n_features,
                              global real_t* panels) {
    FOR_EACH(place, CEIL_DIV(n_queries, PANEL) * PANEL) {
        global const x_t* query = queries + min(place, n_queries - 1) * n_features;
        global real_t* column = panels + place / PANEL * PANEL * n_features + place % PANEL;
        const Direction direction = direction_of_x(query, n_features);
        for (long j = 0; j < n_features; j++)
            column[j * PANEL] = coordinate(direction, READ_VALUE(query, j));
    }
}

// Float64 puts a pair whose rough distance exceeds this beyond `key`: see docs/exactness.md.
ALWAYS_INLINE real_t rough_limit(double key, double blur, int n_features) {
    if (DIRECTIONS) key = (sqrt(key) + blur) * (sqrt(key) + blur);
    const double least = sizeof(real_t) == 4 ? 0x1p-126 : 0x1p-1022;
    const double epsilon = sizeof(real_t) == 4 ? 0x1p-23 : 0x1p-52;
    return (key + least * n_features) / (1 - (n_features + 16) * epsilon);
}

// Returns whether any pair is within its query's limit, and if so leaves a bit for each in `hits`.
ALWAYS_INLINE bool screen_tile(global const real_t* panel, global const y_t* rows, const int* ids,
                               const Direction* of_rows, int n_features, const real_t* limits,
                               uint hits[TILE]) {
    global const y_t* own[TILE];
    reals sums[TILE][2];
    UNROLLED(t, TILE) {
        own[t] = rows + (long)ids[t] * n_features;
        sums[t][0] = sums[t][1] =
            (real_t)(DIRECTIONS && !of_rows[t].exists ? KEY_WITHOUT_DIRECTION - 1 : 0);
    }
#define ADD_FEATURE(value)                                             \
    UNROLLED(t, TILE)                                                  \
        UNROLLED(v, 2) {                                               \
            const reals gaps = load_lanes(v, panel) - (real_t)(value); \
            sums[t][v] = fma(gaps, gaps, sums[t][v]);                  \
        }
    long j = 0;
    // Converting narrow values one by one would take as long as the arithmetic.
    for (; sizeof(y_t) < 4 && j + 8 <= n_features; j += 8) {
        real_t values[TILE][8];
        UNROLLED(t, TILE) {
            const double8 eight = coordinates(of_rows[t], READ_DOUBLES(own[t], j));
            vstore8(PASTE(convert_, PASTE(real_t, 8))(eight), 0, values[t]);
        }
#pragma nounroll
        IN_ORDER for (int i = 0; i < 8; i++, panel += PANEL) ADD_FEATURE(values[t][i]);
    }
    IN_ORDER for (; j < n_features; j++, panel += PANEL)
        ADD_FEATURE(coordinate(of_rows[t], READ_VALUE(own[t], j)));
    flags too_far = -1, lane_bits;
    UNROLLED(t, TILE)
        UNROLLED(v, 2) too_far &= sums[t][v] > load_lanes(v, limits);
    if (__builtin_expect(all(too_far), 1)) return false;

    UNROLLED(lane, LANES) lane_bits[lane] = 1 << lane;
    UNROLLED(t, TILE) {
        flags bits = 0;
        UNROLLED(v, 2) bits |= ~(sums[t][v] > load_lanes(v, limits)) & (lane_bits << (v * LANES));
        hits[t] = 0;
        UNROLLED(lane, LANES) hits[t] |= bits[lane];
    }
    return true;
}

// Lists a run's needed rows, and repeats the last to fill a tile. Returns their number.
ALWAYS_INLINE int list_rows(long run, ulong needed, int ids[RUN]) {
    int count = 0;
    for (; needed; needed &= needed - 1) ids[count++] = run * RUN + __builtin_ctzll(needed);
    for (int i = count; i % TILE; i++) ids[i] = ids[count - 1];
    return count;
}

// A task searches one part of the rows for a block of queries. It leaves each query's k nearest
// there in any order, and NaN for those that the part lacks.
kernel void search_differences(global const x_t* queries, long n_queries,
                               global const real_t* panels, int panels_per_task,
                               global const y_t* rows, long n_rows, int n_features,
                               global const ulong* needed, long step, int n_parts, int k,
                               double blur, global double* distances, global int* indices) {
    const long block = panels_per_task * PANEL, n_runs = CEIL_DIV(n_rows, RUN);
    global key_t* keys = (global key_t*)distances;
    for (long task = GROUP_ID; task < CEIL_DIV(n_queries, block) * n_parts; task += N_GROUPS) {
        const long first = task / n_parts * block, part = task % n_parts;
        const int n_held = min(n_queries - first, block);
#define HEAP(held) (((first + (held)) * n_parts + part) * k)
        real_t limits[MOST_PANELS * PANEL];
        for (int held = 0; held < block; held++) limits[held] = held < n_held ? INFINITY : -1;
        for (int held = 0; held < n_held; held++)
            for (long i = HEAP(held); i < HEAP(held) + k; i++) {
                keys[i] = LAST_KEY;
                indices[i] = NO_ID;
            }
        // All rows tie for a query without a direction, so it gets the first k, and is not
        // screened.
        for (int held = 0; DIRECTIONS && held < n_held; held++) {
            if (direction_of_x(queries + (first + held) * n_features, n_features).exists) continue;
            limits[held] = -1;
            for (int i = 0; part == 0 && i < k; i++) {
                keys[HEAP(held) + i] = key_of(KEY_WITHOUT_DIRECTION);
                indices[HEAP(held) + i] = i;
            }
        }

        // In scattered order, or else each of sorted rows could be the nearest so far.
        for (long place = n_runs * part / n_parts; place < n_runs * (part + 1) / n_parts; place++) {
            int ids[RUN];
            const long run = place * step % n_runs;
            const int count = list_rows(run, needed[run], ids);
            Direction of_rows[RUN];
            for (int i = 0; i < CEIL_DIV(count, TILE) * TILE; i++)
                of_rows[i] = direction_of_y(rows + (long)ids[i] * n_features, n_features);
            for (int start = 0; start < n_held; start += PANEL)
                for (int tile = 0; tile < count; tile += TILE) {
                    uint hits[TILE];
                    if (!screen_tile(panels + (first + start) * n_features, rows, ids + tile,
                                     of_rows + tile, n_features, limits + start, hits))
                        continue;
                    for (int t = 0; t < min(TILE, count - tile); t++)
                        for (uint left = hits[t]; left; left &= left - 1) {
                            const int held = start + __builtin_ctz(left), id = ids[tile + t];
                            if (held >= n_held) break;
                            const key_t key =
                                key_of(pair_key(queries + (first + held) * n_features,
                                                rows + (long)id * n_features, n_features));
                            const long heap = HEAP(held);
                            if (!precedes(key, id, keys[heap], indices[heap])) continue;
                            sift_down(keys + heap, indices + heap, k, 0, key, id);
                            limits[held] = rough_limit(value_of(keys[heap]), blur, n_features);
                        }
                }
        }
        for (int held = 0; held < n_held; held++)
            for (long i = HEAP(held); i < HEAP(held) + k; i++)
                keys[i] = as_ulong(value_of(keys[i]));
    }
}
