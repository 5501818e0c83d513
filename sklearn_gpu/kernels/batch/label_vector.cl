// A core ranks the centres for a panel of rows that have lost their leads, one row in each lane.
//   LANES   values in a vector register
//   bits_t  a signed integer as wide as a value. Distances compare as these, on more of the ports.

#define VECTORS 2
#define PANEL (VECTORS * LANES)
#define TILE 4

typedef PASTE(x_t, LANES) reals;
typedef PASTE(bits_t, LANES) keys;

typedef struct {
    keys least, second, label;
} Ranking;

// Ranks `count` centres from `first`. The rows are `columns`: [feature][row of the panel].
ALWAYS_INLINE void rank_tile(Problem p, global const reals* columns, int first, const int count,
                             Ranking rankings[VECTORS]) {
    reals sums[TILE][VECTORS];
    UNROLLED(t, count)
        UNROLLED(v, VECTORS) sums[t][v] = 0;
    global const x_t* centres = centre_of(p, first);
    for (long j = 0; j < p.n_features; j++)
        UNROLLED(t, count)
            UNROLLED(v, VECTORS) {
                const reals gaps = columns[j * VECTORS + v] - centres[t * (long)p.n_features + j];
                sums[t][v] = fma(gaps, gaps, sums[t][v]);
            }
    UNROLLED(v, VECTORS)
        UNROLLED(t, count) {
            Ranking* own = rankings + v;
            const keys key = __builtin_astype(sums[t][v], keys);
            own->second = min(own->second, max(own->least, key));
            own->label = key < own->least ? (keys)(first + t) : own->label;
            own->least = min(own->least, key);
        }
}

ALWAYS_INLINE int label_panel(Problem p, const int* listed, int height) {
    global x_t* columns = ARRAY(p, x_t, OF_FEATURES);
    for (int lane = 0; lane < height; lane++)
#pragma nounroll
        for (long j = 0; j < p.n_features; j++)
            columns[j * PANEL + lane] = row_of(p, listed[lane])[j];
    const keys none = __builtin_astype((reals)INFINITY, keys);
    Ranking rankings[VECTORS];
    UNROLLED(v, VECTORS) rankings[v] = (Ranking){none, none, 0};
    int first = 0;
    for (; first + TILE <= p.n_clusters; first += TILE)
        rank_tile(p, (global const reals*)columns, first, TILE, rankings);
    for (; first < p.n_clusters; first++)
        rank_tile(p, (global const reals*)columns, first, 1, rankings);

    x_t leasts[PANEL], seconds[PANEL];
    bits_t labels[PANEL];
    UNROLLED(v, VECTORS) {
        PASTE(vstore, LANES)(__builtin_astype(rankings[v].least, reals), v, leasts);
        PASTE(vstore, LANES)(__builtin_astype(rankings[v].second, reals), v, seconds);
        PASTE(vstore, LANES)(rankings[v].label, v, labels);
    }
    int n_changed = 0;
#pragma nounroll
    for (int lane = 0; lane < height; lane++)
        n_changed += relabel(p, listed[lane], leasts[lane], seconds[lane], labels[lane]);
    return n_changed;
}

// Returns how many labels changed.
ALWAYS_INLINE int label_rows(Problem p, bool is_first) {
    const float drift = greatest_drift(p);
    int n_changed = is_first;
    for (long row = 0; row < p.n_rows;) {
        int listed[PANEL], height = 0;
        for (; height < PANEL && row < p.n_rows; row++) {
            listed[height] = row;
            height += is_first || !still_leads(p, row, drift);
        }
        if (height) n_changed += label_panel(p, listed, height);
    }
    return n_changed;
}
