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

#define FEWEST_FOR_PRODUCTS 32  // Centres. Fewer don't repay shifting a row.
#define GREATEST_SQUARE (sizeof(x_t) == 4 ? 0x1p100 : 0x1p900)  // No sum of products overflows.

// A panel is [feature][row]. After it come an origin and, for each centre less that origin, its
// values times -2 and its squared length.
ALWAYS_INLINE global x_t* origin_of(Problem p) {
    return ARRAY(p, x_t, OF_FEATURES) + (long)p.n_features * PANEL;
}

ALWAYS_INLINE global x_t* shifted_centre(Problem p, long label) {
    return origin_of(p) + p.n_features + label * (p.n_features + 1);
}

// Shifts the centres to their mean. Tells whether they are then short enough for products.
ALWAYS_INLINE bool shift_centres(Problem p) {
    global x_t* origin = origin_of(p);
    const x_t share = (x_t)1 / p.n_clusters;
    for (int j = 0; j < p.n_features; j++) origin[j] = 0;
    for (int i = 0; i < p.n_clusters; i++)
        for (int j = 0; j < p.n_features; j++) origin[j] += centre_of(p, i)[j] * share;
    bool are_short = true;
    for (int i = 0; i < p.n_clusters; i++) {
        x_t square = 0;
        for (int j = 0; j < p.n_features; j++) {
            const x_t value = centre_of(p, i)[j] - origin[j];
            shifted_centre(p, i)[j] = -2 * value;
            square = fma(value, value, square);
        }
        shifted_centre(p, i)[p.n_features] = square;
        are_short &= square <= GREATEST_SQUARE;
    }
    return are_short;
}

// Ranks `count` centres from `first`: by products, given the rows' `squares`, or by differences.
ALWAYS_INLINE void rank_tile(Problem p, const bool by_products, const reals squares[VECTORS],
                             int first, const int count, Ranking rankings[VECTORS]) {
    global const reals* columns = ARRAY(p, reals, OF_FEATURES);
    global const x_t* centres = by_products ? shifted_centre(p, first) : centre_of(p, first);
    const long stride = p.n_features + by_products;
    reals sums[TILE][VECTORS];
    UNROLLED(t, count)
        UNROLLED(v, VECTORS)
            sums[t][v] = by_products ? squares[v] + centres[t * stride + p.n_features] : 0;
    for (long j = 0; j < p.n_features; j++)
        UNROLLED(t, count)
            UNROLLED(v, VECTORS) {
                const reals x = columns[j * VECTORS + v], y = centres[t * stride + j];
                sums[t][v] = by_products ? fma(x, y, sums[t][v]) : fma(x - y, x - y, sums[t][v]);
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

// Rows that wait to be ranked, by their numbers.
typedef struct {
    int rows[2 * PANEL], count;
} Waiting;

// Ranks the last `height` of the waiting rows, and returns how many labels changed. Those that
// products don't decide join the `unsure` ones.
ALWAYS_INLINE int label_panel(Problem p, const bool by_products, Waiting* waiting, int height,
                              Waiting* unsure) {
    const int* listed = waiting->rows + (waiting->count -= height);
    global x_t* columns = ARRAY(p, x_t, OF_FEATURES);
    for (int lane = 0; lane < height; lane++)
#pragma nounroll
        for (long j = 0; j < p.n_features; j++)
            columns[j * PANEL + lane] =
                row_of(p, listed[lane])[j] - (by_products ? origin_of(p)[j] : 0);
    reals squares[VECTORS] = {0};
    for (long j = 0; by_products && j < p.n_features; j++)
        UNROLLED(v, VECTORS) {
            const reals x = ((global const reals*)columns)[j * VECTORS + v];
            squares[v] = fma(x, x, squares[v]);
        }
    const keys none = __builtin_astype((reals)INFINITY, keys);
    Ranking rankings[VECTORS];
    UNROLLED(v, VECTORS) rankings[v] = (Ranking){none, none, 0};
    int first = 0;
    for (; first + TILE <= p.n_clusters; first += TILE)
        rank_tile(p, by_products, squares, first, TILE, rankings);
    for (; first < p.n_clusters; first++) rank_tile(p, by_products, squares, first, 1, rankings);

    x_t leasts[PANEL], seconds[PANEL], own_squares[PANEL];
    bits_t labels[PANEL];
    UNROLLED(v, VECTORS) {
        PASTE(vstore, LANES)(__builtin_astype(rankings[v].least, reals), v, leasts);
        PASTE(vstore, LANES)(__builtin_astype(rankings[v].second, reals), v, seconds);
        PASTE(vstore, LANES)(squares[v], v, own_squares);
        PASTE(vstore, LANES)(rankings[v].label, v, labels);
    }
    const double error = (p.n_features + 16) * ROUGH_ROUNDING;
    int n_changed = 0;
#pragma nounroll
    for (int lane = 0; lane < height; lane++) {
        const double lost = 9 * error * own_squares[lane] + 3 * p.n_features * LEAST_NORMAL;
        const double least = leasts[lane] + (by_products ? lost : 0);
        const double second = seconds[lane] - (by_products ? lost : 0);
        // Two scores below 0 compare wrongly as integers, and then there is no lead either.
        const bool is_clear = second > least * (1 + 5 * error + 8 * SPARE) && second > 0;
        if (!by_products || (is_clear && own_squares[lane] <= GREATEST_SQUARE))
            n_changed += relabel(p, listed[lane], least, second, labels[lane]);
        else
            unsure->rows[unsure->count++] = listed[lane];
    }
    return n_changed;
}

// Products take half the operations of differences, but decide few rows far from the origin. So a
// pass gives them up once a quarter of its rows have needed both. Returns how many labels changed.
ALWAYS_INLINE int label_rows(Problem p, bool is_first) {
    const float drift = greatest_drift(p);
    bool by_products = p.n_clusters >= FEWEST_FOR_PRODUCTS && shift_centres(p);
    Waiting fresh, unsure;
    fresh.count = unsure.count = 0;
    int n_changed = is_first;
    for (long row = 0, n_tried = 0, n_unsure = 0; row < p.n_rows || unsure.count;) {
        Waiting* next = by_products ? &fresh : &unsure;
        for (; next->count < PANEL && row < p.n_rows; row++) {
            next->rows[next->count] = row;
            next->count += is_first || !still_leads(p, row, drift);
        }
        if (fresh.count) {
            n_tried += fresh.count, n_unsure -= unsure.count;
            n_changed += label_panel(p, true, &fresh, fresh.count, &unsure);
            n_unsure += unsure.count;
            by_products = 4 * n_unsure <= n_tried + 4 * PANEL;
        }
        if (unsure.count >= PANEL || (unsure.count && row == p.n_rows))
            n_changed += label_panel(p, false, &unsure, min(unsure.count, PANEL), 0);
    }
    return n_changed;
}
