// Labels each row with its nearest centre. The rows are the queries here, one per lane.
//
// A panel's scores go to `scratch`. Where only one is within the limit that the least allows, it
// is the label. Otherwise the few that are get re-scored.

#define BOUND_STEPS (PANEL / BOUND_LANES)
#define load_bound_lanes(i, from) \
    PASTE(convert_double, BOUND_LANES)(PASTE(vload, BOUND_LANES)(i, from))

ALWAYS_INLINE int nearest_within(float limit, global const float* scores, global const x_t* row,
                                 global const y_t* centres, int n_centres, int n_features) {
    double least = INFINITY;
    int label = 0;
    for (long centre = 0; centre < n_centres; centre++)
        if (scores[centre * PANEL] <= limit) {
            const double distance =
                squared_distance(row, centres + centre * n_features, n_features);
            if (distance < least) {
                least = distance;
                label = centre;
            }
        }
    return label;
}

kernel void assign(global const x_t* rows, long n_rows, global const word_t* words,
                   global const float* units, global const float* norms,
                   global const float* residuals, global const y_t* centres, int n_centres,
                   global const word_t* centre_words, global const float* centre_units,
                   global const float* centre_norms, global const float* extremes, double dot_error,
                   double blur, int n_features, int n_words, global float* scratch,
                   global int* labels, global int* n_changed) {
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    const long n_tiles = CEIL_DIV(n_centres, TILE);
    global float* scores = scratch + GROUP_ID * n_tiles * TILE * PANEL;
    int changed = 0;
    FOR_EACH(panel, CEIL_DIV(n_rows, PANEL)) {
        const long first = panel * PANEL;
        floats least[VECTORS], factors[VECTORS];
        UNROLLED(v, VECTORS) {
            least[v] = INFINITY;
            factors[v] = -2 * load_lanes(v, units + first);
        }
        for (long tile = 0; tile < n_tiles; tile++) {
            ints dots[TILE][VECTORS];
            multiply_tile(centre_words + tile * TILE * n_words, words + first * n_words, n_words,
                          dots);
            UNROLLED(t, TILE)
                UNROLLED(v, VECTORS) {
                    const long centre = tile * TILE + t;
                    const floats score = score_of(dots[t][v], centre_units[centre],
                                                  centre_norms[centre], factors[v]);
                    store_lanes(score, v, scores + centre * PANEL);
                    least[v] = least_of(score, least[v]);
                }
        }

        float limits[PANEL];
        UNROLLED(v, VECTORS) store_lanes(least[v], v, limits);
        UNROLLED(i, BOUND_STEPS) {
            const Query query = query_of(load_bound_lanes(i, norms + first),
                                         load_bound_lanes(i, residuals + first));
            const doubles limit = limit_for_score(bound, query, load_bound_lanes(i, limits));
            PASTE(vstore, BOUND_LANES)(PASTE(convert_float, BOUND_LANES)(limit), i, limits);
        }

        ints n_within[VECTORS], within[VECTORS], centres_now = 0;
        UNROLLED(v, VECTORS) {
            n_within[v] = 0;
            within[v] = 0;
        }
        for (long tile = 0; tile < n_tiles; tile++)
            UNROLLED(t, TILE) {
                UNROLLED(v, VECTORS) {
                    const ints passed =
                        load_lanes(v, scores + (tile * TILE + t) * PANEL) <= load_lanes(v, limits);
                    n_within[v] -= passed;
                    within[v] = passed ? centres_now : within[v];
                }
                centres_now += 1;
            }

        int counts[PANEL], found[PANEL];
        UNROLLED(v, VECTORS) {
            store_lanes(n_within[v], v, counts);
            store_lanes(within[v], v, found);
        }
        const int height = min(n_rows - first, (long)PANEL);
        if (any((n_within[0] | n_within[1]) != 1))
            for (int lane = 0; lane < height; lane++)
                if (counts[lane] != 1)
                    found[lane] = nearest_within(limits[lane], scores + lane,
                                                 rows + (first + lane) * n_features, centres,
                                                 n_centres, n_features);
        for (int lane = 0; lane < height; lane++) {
            changed += labels[first + lane] != found[lane];
            labels[first + lane] = found[lane];
        }
    }
    if (changed) atomic_add(n_changed, changed);
}
