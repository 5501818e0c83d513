// Keys of all pairs from rows of 32-bit words, which lie in panels as [word][row].
//
// For Jaccard's distance the words are bits, which mark the values other than 0, and then their
// count. The keys are exact. With gaps they are float32 values, and then bits, which mark those
// that aren't NaN. The keys are their mean squared differences.
//   HAS_GAPS, key_t
//   IS_NARROW  whether the searched rows, which have gaps, are panels of their own values alone
//   y_t        of those panels. `bits_t` is an integer as wide.
//   PANEL  rows in a panel. On a CPU it fills a vector, and on a GPU a warp.
//   TILE   queries in a panel, which an item holds

#if GROUP == 1
#define LANES PANEL
#define OF_LANES(name) PASTE(name, PANEL)
#define load_words(words) OF_LANES(vload)(0, words)
#define keep_words(words, j, panel) OF_LANES(vstore)(words, j, panel)
#define read_lanes(values) READ_LANES(PANEL, values, 0)
#define converted(type, values) PASTE(convert_, OF_LANES(type))(values)
#else
#define LANES 1
#define OF_LANES(name) name
#define load_words(words) (*(words))
#define keep_words(words, j, panel)
#define read_lanes(values) READ_VALUE(values, 0)
#define converted(type, values) ((type)(values))
#endif

#define N_VALUES(n_features) (HAS_GAPS ? (n_features) : 0)
#define N_WORDS(n_features) (N_VALUES(n_features) + CEIL_DIV(n_features, 32) + !HAS_GAPS)

// The last row fills the padding.
kernel void pack(global const x_t* rows, long n_rows, int n_features, int panel,
                 global uint* words) {
    FOR_EACH(i, CEIL_DIV(n_rows, panel) * panel) {
        global const x_t* row = rows + min(i, n_rows - 1) * n_features;
        global uint* word = words + i / panel * panel * N_WORDS(n_features) + i % panel;
        for (int j = 0; j < N_VALUES(n_features); j++, word += panel)
            *word = as_uint((float)READ_VALUE(row, j));
        uint count = 0;
        for (int first = 0; first < n_features; first += 32, word += panel) {
            uint bits = 0;
            for (int j = 0; j < min(32, n_features - first); j++) {
                const double value = READ_VALUE(row, first + j);
                bits |= (uint)(HAS_GAPS ? value == value : value != 0) << j;
            }
            *word = bits;
            count += popcount(bits);
        }
        if (!HAS_GAPS) *word = count;
    }
}

kernel void transpose(global const bits_t* rows, long n_rows, int n_features, int panel,
                      global bits_t* panels) {
    FOR_EACH(i, CEIL_DIV(n_rows, panel) * panel) {
        global const bits_t* row = rows + min(i, n_rows - 1) * n_features;
        global bits_t* column = panels + i / panel * panel * n_features + i % panel;
        for (long j = 0; j < n_features; j++) column[j * panel] = row[j];
    }
}

// It drops NaN.
ALWAYS_INLINE OF_LANES(float) add_square(OF_LANES(float) sum, OF_LANES(float) gap) {
    const OF_LANES(float) more = fma(gap, gap, sum);
    return more > sum ? more : sum;
}

ALWAYS_INLINE void add_words(global const uint* queries, global const uint* rows, int n_features,
                             OF_LANES(float) * sums, OF_LANES(uint) * common) {
    for (int j = 0; j < N_VALUES(n_features); j++, queries += TILE, rows += PANEL) {
        const OF_LANES(float) value = OF_LANES(as_float)(load_words(rows));
        UNROLLED(t, TILE) sums[t] = add_square(sums[t], value - as_float(queries[t]));
    }
    for (int j = 0; j < n_features; j += 32, queries += TILE, rows += PANEL)
        UNROLLED(t, TILE) common[t] += popcount(load_words(rows) & queries[t]);
}

#if IS_NARROW
// The same from narrow values. On a CPU it also writes their words.
ALWAYS_INLINE void add_narrow(global const uint* queries, global const y_t* rows, int n_features,
                              float scale, global uint* words, OF_LANES(float) * sums,
                              OF_LANES(uint) * common) {
    global const uint* marks = queries + (long)n_features * TILE;
    for (int first = 0; first < n_features; first += 32, marks += TILE) {
        OF_LANES(uint) own = 0;
        for (int j = 0; j < min(32, n_features - first); j++, queries += TILE, rows += PANEL) {
            const OF_LANES(float) value = converted(float, read_lanes(rows)) * scale;
            own = value == value ? own | 1u << j : own;
            keep_words(OF_LANES(as_uint)(value), first + j, words);
            UNROLLED(t, TILE) sums[t] = add_square(sums[t], value - as_float(queries[t]));
        }
        keep_words(own, n_features + first / 32, words);
        UNROLLED(t, TILE) common[t] += popcount(own & marks[t]);
    }
}
#endif

// Narrow values have yet to be multiplied by `scale`, a power of two.
kernel void score(global const uint* x, long n_x, global const y_t* y, long n_y, long first_y,
                  long stop_y, int n_features, float scale, global uint* unpacked,
                  global key_t* keys) {
    const long n_tiles = CEIL_DIV(n_x, TILE), n_items = CEIL_DIV(stop_y - first_y, LANES);
    FOR_EACH(task, n_tiles * n_items) {
        // A core keeps its rows in the cache, and a GPU's adjacent items take adjacent rows.
        const long query = TILE * (GROUP == 1 ? task % n_tiles : task / n_items);
        const long row = first_y + LANES * (GROUP == 1 ? task / n_tiles : task % n_items);
        global const uint* queries = x + query * N_WORDS(n_features);
        const int width = IS_NARROW ? n_features : N_WORDS(n_features);
        global const y_t* stored = y + row / PANEL * PANEL * width + row % PANEL;
        OF_LANES(float) sums[TILE];
        OF_LANES(uint) common[TILE];
        UNROLLED(t, TILE) sums[t] = 0, common[t] = 0;
#if IS_NARROW
        // A core leaves a panel's words for its other queries, while the first ones hide its loads.
        global uint* rows = unpacked + (GROUP == 1 ? GROUP_ID * PANEL * N_WORDS(n_features) : 0);
        if (GROUP > 1 || query == 0 || task == share_start(n_tiles * n_items))
            add_narrow(queries, stored, n_features, scale, rows, sums, common);
        else
#else
        global const uint* rows = stored;
#endif
            add_words(queries, rows, n_features, sums, common);
        UNROLLED(t, TILE) {
            if (query + t >= n_x) continue;
#if HAS_GAPS
            const OF_LANES(float) key = sums[t] / converted(float, common[t]);
#else
            const long last = N_WORDS(n_features) - 1;
            const OF_LANES(uint) either =
                load_words(rows + last * PANEL) + queries[last * TILE + t] - common[t];
            const OF_LANES(double) key =
                converted(double, either - common[t]) / converted(double, max(either, 1u));
#endif
            global key_t* target = keys + (query + t) * n_y + row;
#if GROUP == 1
            if (row + LANES <= n_y)
                OF_LANES(vstore)(key, 0, target);
            else
                for (int lane = 0; lane < n_y - row; lane++) target[lane] = key[lane];
#else
            *target = key;
#endif
        }
    }
}
