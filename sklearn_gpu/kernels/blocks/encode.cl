// Finds each block's centre, and codes its rows. `order` has each position's row, or -1.
//   IS_BY_ROWS  whether the codes are for whole.cl, and not in panels

#define LEVELS 4  // Of medians of three, so 81 rows decide a centre.
#define N_SAMPLED 81

// A median of medians, which no outlier drags away from the other rows.
kernel void find_centres(global const x_t* rows, global const double* directions,
                         global const double* origin, double scale, int width,
                         global const int* order, global const int* starts, int n_blocks,
                         global double* scratch, global double* centres) {
    const long size = PADDED(width);
    global double* trios = scratch + GROUP_ID * 3 * LEVELS * size;
    FOR_EACH(block, n_blocks) {
        global const int* members = order + (long)starts[block] * PANEL;
        long count = (long)(starts[block + 1] - starts[block]) * PANEL;
        while (count && members[count - 1] < 0) count--;
        for (int i = 0; i < N_SAMPLED && count; i++) {
            const long row = members[i * 31 % N_SAMPLED * count / N_SAMPLED];
            load_point(rows + row * width, kept_direction(directions, row), width, origin, scale,
                       trios + i % 3 * size);
            for (int level = 0, place = i; place % 3 == 2; level++, place /= 3) {
                global const double* trio = trios + 3 * level * size;
                global double* median = level + 1 < LEVELS
                                            ? trios + (3 * (level + 1) + place / 3 % 3) * size
                                            : centres + block * size;
                for (long j = 0; j < size; j += 8) {
                    const double8 a = vload8(0, trio + j), b = vload8(0, trio + size + j),
                                  c = vload8(0, trio + 2 * size + j);
                    const double8 low = a < b ? a : b, high = a < b ? b : a;
                    vstore8(c < low ? low : c > high ? high : c, 0, median + j);
                }
            }
        }
    }
}

ALWAYS_INLINE void raise_all(global float* greatest, float16 values) {
    vstore16(GREATER(values, vload16(0, greatest)), 0, greatest);
}

// The bits of floats that aren't negative order as integers.
ALWAYS_INLINE void publish_extent(global float* seen, global float* extent, int width) {
    for (long i = 0; i < EXTENT_SIZE(width); i++) {
        if (seen[i] > extent[i]) atomic_max((global int*)extent + i, as_int(seen[i]));
        seen[i] = 0;
    }
}

// A padding row has a NaN norm, so it passes no limit.
kernel void encode(global const x_t* rows, global const double* directions,
                   global const double* origin, double scale, int width, global const int* order,
                   global const int* starts, global const double* centres, int first_panel,
                   int n_panels, int n_words, long panel_size, global double* scratch,
                   global int* all_words, global float* all_numbers, global float* extents) {
    const long size = PADDED(width);
    global double* point = scratch + GROUP_ID * 3 * LEVELS * size;
    global float *offsets = (global float*)(point + size), *seen = offsets + size;
    global int* codes = (global int*)(seen + EXTENT_SIZE(width));
    for (long i = 0; i < EXTENT_SIZE(width); i++) seen[i] = 0;
    for (int word = size / 4; word < n_words; word++) codes[word] = 0;
    int block = 0;
    FOR_EACH(task, n_panels) {
        const long panel = first_panel + task;
        while (panel >= starts[block + 1]) block++;
        global int* words = all_words + panel * panel_size;
        global float* numbers = all_numbers + panel * N_NUMBERS * PANEL;
        global const int* members = order + panel * PANEL;
        for (int lane = 0; lane < PANEL; lane++) {
            const long later = max(members[min(lane + 2, PANEL - 1)], 0);
            for (int j = 0; j < min(width, 256); j += 64 / sizeof(x_t))
                __builtin_prefetch(rows + later * width + j);
            const long row = members[lane] < 0 ? members[0] : members[lane];
            load_point(rows + row * width, kept_direction(directions, row), width, origin, scale,
                       point);
            float16 squares = 0;
            for (long j = 0; j < size; j += 16) {
                const float16 own = offsets_at(point, centres + block * size, j);
                vstore16(own, 0, offsets + j);
                squares = fma(own, own, squares);
                if (IS_BY_ROWS) continue;
                raise_all(seen + HIGHS + j, own);
                raise_all(seen + LOWS(width) + j, -own);
            }
            const float norm = sum_of(squares);
#if IS_BY_ROWS
            const float unit = unit_for(offsets, width, 127);
            global int* own = words + lane * n_words;
            const Rounded rounded = round_to_bytes(offsets, width, unit, ROW_BIAS, own);
#else
            const float unit = unit_for_runs(offsets, width, 127, LONGEST_ROW);
            const Rounded rounded = round_to_bytes(offsets, width, unit, 0, codes);
            for (int word = 0; word < n_words; word++)
                words[(long)PLACE_OF_WORD(word) * PANEL + lane] = codes[word];
#endif
            numbers[UNITS * PANEL + lane] = -2 * unit;
            numbers[NORMS * PANEL + lane] =
                members[lane] < 0 ? NAN : norm * (1 - rounding_share(width));
            numbers[LENGTHS * PANEL + lane] = rounded.length;
            numbers[RESIDUALS * PANEL + lane] = rounded.residual;
            seen[RADIUS] = max(seen[RADIUS], sqrt(norm));
            seen[LONGEST] = max(seen[LONGEST], rounded.length);
            seen[MOST_MOVED] = max(seen[MOST_MOVED], rounded.residual);
        }
        if (IS_BY_ROWS) continue;
        complete_panel(words, n_words);
        if (panel + 1 == starts[block + 1] || task + 1 == task_stop)
            publish_extent(seen, extents + block * EXTENT_SIZE(width), width);
    }
}
