// Manhattan search through a screen of bytes, of which x86 adds 32 absolute differences at once.
//
// A value's code is (value - low) * scale, clamped to 0..255 and rounded. Clamping brings no two
// values further apart, so for the sum S of the codes' absolute differences,
//     distance * scale >= S - the query's slack - the row's slack,
// where a slack is the sum of a row's roundings, rounded up with 1 to spare for float64's own.
// A pair is measured in float64 unless this bound exceeds the query's k-th distance so far.
//
// A word is the codes of eight features. Words are stored as [panel][word][row of the panel], and
// place p holds panel p * step % n_panels, so that sorted rows don't arrive in order.
//   x_t, y_t
//   PANEL, TILE  rows in a panel of the data, and of the queries

typedef uchar bytes_t __attribute__((ext_vector_type(32)));
long4 sum_gaps(bytes_t a, bytes_t b) __asm__("llvm.x86.avx2.psad.bw");

#define NO_LIMIT 0x1p61
#define TILES_IN_CACHE 16
#define ROUNDER 0x1.8p52  // Adding and subtracting it rounds to an integer.

// `lows` is padded to whole words. Padding rows repeat the last row.
kernel void pack_codes(global const x_t* rows, long n_rows, int n_features,
                       global const double* lows, double scale, int panel_rows, long step,
                       global long* words, global long* slacks) {
    const long n_panels = CEIL_DIV(n_rows, panel_rows), n_words = CEIL_DIV(n_features, 8);
    FOR_EACH(place, n_panels) {
        const long first_row = place * step % n_panels * panel_rows;
        for (int lane = 0; lane < panel_rows; lane++) {
            global const x_t* row = rows + min(first_row + lane, n_rows - 1) * n_features;
            double8 roundings = 0;
            for (int j = 0; j < n_features; j += 8) {
#define OR_ZERO(i) (j + i < n_features ? READ_VALUE(row, j + i) : 0.0)
                const double8 values =
                    j + 8 <= n_features ? READ_DOUBLES(row, j)
                                        : (double8)(OR_ZERO(0), OR_ZERO(1), OR_ZERO(2), OR_ZERO(3),
                                                    OR_ZERO(4), OR_ZERO(5), OR_ZERO(6), 0.0);
                double8 exact = (values - vload8(0, lows + j)) * scale;
                exact = exact > 0.0 ? exact : (double8)0.0;
                exact = exact < 255.0 ? exact : (double8)255.0;
                const double8 raised = exact + ROUNDER;
                roundings += fabs(exact - (raised - ROUNDER));
                words[(place * n_words + j / 8) * panel_rows + lane] =
                    as_long(convert_uchar8(as_int16(raised).even));
            }
            slacks[place * panel_rows + lane] = (long)COMBINE_ARRAY(roundings) + 2;
        }
    }
}

// It has the bits of the pairwise kernel's distance.
ALWAYS_INLINE double manhattan(global const x_t* x, global const y_t* y, int n_features) {
    double8 s = 0;
    int j = 0;
    for (; j + 8 <= n_features; j += 8) s += fabs(READ_DOUBLES(x, j) - READ_DOUBLES(y, j));
    double total = COMBINE_ARRAY(s);
    for (; j < n_features; j++) total += fabs((double)READ_VALUE(x, j) - READ_VALUE(y, j));
    return total;
}

ALWAYS_INLINE bool precedes(double distance, long row, double other, long other_row) {
    return distance < other || (distance == other && row < other_row);
}

// Keeps a query's k best in order. Returns whether they changed.
ALWAYS_INLINE bool offer(double distance, long row, int k, global double* distances,
                         global long* indices) {
    int i = k - 1;
    if (!precedes(distance, row, distances[i], indices[i])) return false;
    for (; i > 0 && precedes(distance, row, distances[i - 1], indices[i - 1]); i--) {
        distances[i] = distances[i - 1];
        indices[i] = indices[i - 1];
    }
    distances[i] = distance;
    indices[i] = row;
    return true;
}

kernel void search_codes(global const x_t* queries, long n_queries, global const long* query_words,
                         global const long* query_slacks, global const y_t* rows, long n_rows,
                         global const long* words, global const long* slacks, long step,
                         int n_features, double scale, int k, global double* distances,
                         global long* indices) {
    const long n_tiles = CEIL_DIV(n_queries, TILE), n_panels = CEIL_DIV(n_rows, PANEL);
    const int n_words = CEIL_DIV(n_features, 8);
    for (long first = share_start(n_tiles); first < share_stop(n_tiles); first += TILES_IN_CACHE) {
        const int n_held = min(share_stop(n_tiles) - first, (long)TILES_IN_CACHE);
        long limits[TILES_IN_CACHE * TILE];
        for (int i = 0; i < n_held * TILE; i++)
            limits[i] = first * TILE + i < n_queries ? (long)NO_LIMIT : LONG_MIN;
        for (long i = first * TILE * k; i < min((first + n_held) * TILE, n_queries) * k; i++) {
            distances[i] = INFINITY;
            indices[i] = LONG_MAX;
        }

        for (long place = 0; place < n_panels; place++)
            for (int tile = 0; tile < n_held; tile++) {
                global const long* own = query_words + (first + tile) * n_words * TILE;
                global const long* panel = words + place * n_words * PANEL;
                long4 bounds[TILE][PANEL / 4], too_far = -1;
                UNROLLED(t, TILE)
                    UNROLLED(v, PANEL / 4) bounds[t][v] = -vload4(v, slacks + place * PANEL);
                for (int word = 0; word < n_words; word++, own += TILE, panel += PANEL)
                    UNROLLED(t, TILE)
                        UNROLLED(v, PANEL / 4)
                            bounds[t][v] += sum_gaps(__builtin_astype((long4)(own[t]), bytes_t),
                                                     __builtin_astype(vload4(v, panel), bytes_t));
                UNROLLED(t, TILE)
                    UNROLLED(v, PANEL / 4) too_far &= bounds[t][v] > limits[tile * TILE + t];
                if (__builtin_expect(all(too_far), 1)) continue;

                long4 bits = 0;
                UNROLLED(t, TILE)
                    UNROLLED(v, PANEL / 4)
                        bits |= ~(bounds[t][v] > limits[tile * TILE + t]) &
                                ((long4)(1, 2, 4, 8) << (t * PANEL + v * 4));
                const long first_row = place * step % n_panels * PANEL;
                for (uint hits = bits.s0 | bits.s1 | bits.s2 | bits.s3; hits; hits &= hits - 1) {
                    const int hit = __builtin_ctz(hits), held = tile * TILE + hit / PANEL;
                    const long query = first * TILE + held, row = first_row + hit % PANEL;
                    if (row >= n_rows) continue;
                    const double distance = manhattan(queries + query * n_features,
                                                      rows + row * n_features, n_features);
                    if (!offer(distance, row, k, distances + query * k, indices + query * k))
                        continue;
                    const double cutoff = distances[query * k + k - 1] * scale * (1 + 0x1p-30);
                    limits[held] =
                        (long)(cutoff < NO_LIMIT ? cutoff : NO_LIMIT) + query_slacks[query];
                }
            }
    }
}
