// Keys of all pairs from rows of 32-bit words, which lie in panels as [word][row].
//
// For Jaccard's distance the words are bits, which mark the values other than 0, and then their
// count. The keys are exact. With gaps they are float32 values, and then bits, which mark those
// that aren't NaN. The keys are their mean squared differences.
//   HAS_GAPS, key_t
//   PANEL  rows in a panel. On a CPU it fills a vector, and on a GPU a warp.
//   TILE   queries in a panel, which an item holds

#if GROUP == 1
#define LANES PANEL
#define OF_LANES(name) PASTE(name, PANEL)
#define load_words(words) OF_LANES(vload)(0, words)
#define converted(type, values) PASTE(convert_, OF_LANES(type))(values)
#else
#define LANES 1
#define OF_LANES(name) name
#define load_words(words) (*(words))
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

kernel void score(global const uint* x, long n_x, global const uint* y, long n_y, long first_y,
                  long stop_y, int n_features, global key_t* keys) {
    const long n_tiles = CEIL_DIV(n_x, TILE), n_items = CEIL_DIV(stop_y - first_y, LANES);
    FOR_EACH(task, n_tiles * n_items) {
        // A core keeps its rows in the cache, and a GPU's adjacent items take adjacent rows.
        const long query = TILE * (GROUP == 1 ? task % n_tiles : task / n_items);
        const long row = first_y + LANES * (GROUP == 1 ? task / n_tiles : task % n_items);
        global const uint* queries = x + query * N_WORDS(n_features);
        global const uint* rows = y + row / PANEL * PANEL * N_WORDS(n_features) + row % PANEL;
        OF_LANES(float) sums[TILE];
        OF_LANES(uint) common[TILE];
        UNROLLED(t, TILE) sums[t] = 0, common[t] = 0;
        for (int j = 0; j < N_VALUES(n_features); j++, queries += TILE, rows += PANEL)
            UNROLLED(t, TILE) {
                const OF_LANES(float) gap =
                    OF_LANES(as_float)(load_words(rows)) - as_float(queries[t]);
                const OF_LANES(float) sum = fma(gap, gap, sums[t]);
                sums[t] = sum > sums[t] ? sum : sums[t];  // It drops NaN.
            }
        for (int j = 0; j < n_features; j += 32, queries += TILE, rows += PANEL)
            UNROLLED(t, TILE) common[t] += popcount(load_words(rows) & queries[t]);
        UNROLLED(t, TILE) {
            if (query + t >= n_x) continue;
#if HAS_GAPS
            const OF_LANES(float) key = sums[t] / converted(float, common[t]);
#else
            const OF_LANES(uint) either = load_words(rows) + queries[t] - common[t];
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
