// Labels a panel of rows with their nearest centres. The rows are the queries here, one per lane.
//
// Centres come in groups of whole tiles, and only the groups asked for are scored. Where only one
// score is within the limit that the least allows, it is the label. Otherwise the few that are get
// re-scored. docs/exactness.md proves the bounds on distances.

#define MOST_GROUPS 32
#define BOUND_STEPS (PANEL / BOUND_LANES)
#define load_bound_lanes(i, from) \
    PASTE(convert_double, BOUND_LANES)(PASTE(vload, BOUND_LANES)(i, from))

// Runs its body for each bit that is set, from the lowest.
#define FOR_BITS(i, bits)                                                         \
    for (uint i##_left = (bits), i; i##_left && (i = __builtin_ctz(i##_left), 1); \
         i##_left &= i##_left - 1)

typedef struct {
    global const y_t* rows;     // By label.
    global const int* numbers;  // Each packed one's label, or null if they are in order.
    global const word_t* words;
    global const float *units, *norms;
    int count, group_tiles, n_features, n_words;
    Bound bound;
} Centres;

typedef struct {
    global const word_t* words;
    global const float *units, *norms, *residuals;
    global const int* places;  // Where each lane's row is, from `rows`. Null if they are in order.
    global const x_t* rows;
    int height;
} Panel;

ALWAYS_INLINE int first_tile(const Centres* centres, int group) {
    return min(group * centres->group_tiles, CEIL_DIV(centres->count, TILE));
}

ALWAYS_INLINE floats greatest_of(floats a, floats b) { return a > b ? a : b; }  // b, if one is NaN.

ALWAYS_INLINE float blur_in_float(Bound bound) { return 2 * bound.blur + LEAST_NORM; }

// What turns a row's scores into bounds on its true distances, in float32.
typedef struct {
    floats norm, moved;
    float margin, stretch, blur;  // kappa, kappa + rho, and zeta + alpha
} Ruler;

ALWAYS_INLINE Ruler ruler_of(Bound bound, floats norm, floats residual) {
    const float margin = 16 * ROUNDING + 4 * bound.dot_error, ratio = bound.residual_ratio;
    const floats moved = (residual + ratio * sqrt(norm) + 2 * (float)LEAST_NORM) * (1 + margin);
    const Ruler ruler = {norm, moved, margin, margin + ratio, blur_in_float(bound)};
    return ruler;
}

// No centre that scores at least this is nearer.
ALWAYS_INLINE floats least_distance(Ruler ruler, floats score) {
    const floats squared = score + ruler.norm * (1 - ruler.margin) - 2 * (float)UNDERFLOW_ERROR;
    return sqrt(greatest_of(squared, 0)) * (1 - ruler.stretch) - ruler.moved;
}

// No centre that scores at most this is farther.
ALWAYS_INLINE floats greatest_distance(Ruler ruler, floats score) {
    const floats squared = score + ruler.norm * (1 + ruler.margin) + 2 * (float)UNDERFLOW_ERROR;
    return sqrt(greatest_of(squared, 0)) * (1 + ruler.stretch) + ruler.moved;
}

// Float64 puts a centre that is farther than the result behind any that is within `distance`.
ALWAYS_INLINE floats cutoff_for(floats distance, float blur) {
    return distance * (float)(1 + 4 * ROUNDING) + blur;
}

// The two least scores of each lane, and the centre that has the least.
typedef struct {
    floats least, second;
    ints centre;
} Ranking;

ALWAYS_INLINE void rank(Ranking* ranking, floats score, ints centre) {
    ranking->second = least_of(greatest_of(ranking->least, score), ranking->second);
    ranking->centre = score < ranking->least ? centre : ranking->centre;
    ranking->least = least_of(score, ranking->least);
}

// Ranks the tiles of a group, each by its least score and under its first centre.
ALWAYS_INLINE void rank_group(const Centres* centres, int group, global const word_t* words,
                              const floats factors[VECTORS], global float* scores,
                              Ranking rankings[VECTORS]) {
    const int n_words = centres->n_words, start = first_tile(centres, group) * TILE;
    const int stop = first_tile(centres, group + 1) * TILE;
    global const float *units = centres->units, *norms = centres->norms;
    Ranking ranked[VECTORS];
    UNROLLED(v, VECTORS) ranked[v] = (Ranking){INFINITY, INFINITY, 0};
    for (long first = start; first < stop; first += TILE) {
        ints dots[TILE][VECTORS];
        multiply_tile(centres->words + first * n_words, words, n_words, dots);
        floats least[VECTORS];
        UNROLLED(t, TILE)
            UNROLLED(v, VECTORS) {
                const floats score =
                    score_of(dots[t][v], units[first + t], norms[first + t], factors[v]);
                store_lanes(score, v, scores + (first + t) * PANEL);
                least[v] = t ? least_of(score, least[v]) : score;
            }
        UNROLLED(v, VECTORS) rank(ranked + v, least[v], (int)first);
    }
    UNROLLED(v, VECTORS) rankings[v] = ranked[v];
}

// Ranks the centres of the tile that starts, for each lane, at `first`.
ALWAYS_INLINE Ranking rank_tile(ints first, global const float* scores) {
    floats own[TILE];
    UNROLLED(lane, LANES)
        UNROLLED(t, TILE) own[t][lane] = scores[((long)first[lane] + t) * PANEL + lane];
    Ranking ranked = {own[0], INFINITY, first};
    UNROLLED(t, TILE - 1) rank(&ranked, own[t + 1], first + t + 1);
    return ranked;
}

ALWAYS_INLINE int nearest_within(const Centres* centres, uint groups, float limit,
                                 global const float* scores, global const x_t* row) {
    const int n_features = centres->n_features;
    const Direction direction = direction_of_x(row, n_features);
    if (!direction.exists) return 0;  // All centres tie.
    double least = INFINITY;
    int nearest = 0;
    FOR_BITS(group, groups) {
        const long stop = min(first_tile(centres, group + 1) * TILE, centres->count);
        for (long centre = first_tile(centres, group) * TILE; centre < stop; centre++) {
            if (!(scores[centre * PANEL] <= limit)) continue;
            const long label = centres->numbers ? centres->numbers[centre] : centre;
            const double distance =
                key_from(direction, row, centres->rows + label * n_features, n_features);
            if (distance < least || (distance == least && label < nearest)) {
                least = distance;
                nearest = label;
            }
        }
    }
    return nearest;
}

// Re-scores the lanes whose second score is within the limit.
ALWAYS_INLINE void rescore_close(const Centres* centres, uint groups, const Panel* panel,
                                 const Ranking best[VECTORS], global const float* scores,
                                 int* found) {
    float limits[PANEL], seconds[PANEL];
    UNROLLED(v, VECTORS) {
        store_lanes(best[v].least, v, limits);
        store_lanes(best[v].second, v, seconds);
    }
    UNROLLED(i, BOUND_STEPS) {
        const Query query =
            query_of(load_bound_lanes(i, panel->norms), load_bound_lanes(i, panel->residuals));
        const doubles limit = limit_for_score(centres->bound, query, load_bound_lanes(i, limits));
        PASTE(vstore, BOUND_LANES)(PASTE(convert_float, BOUND_LANES)(limit), i, limits);
    }
    for (int lane = 0; lane < panel->height; lane++) {
        if (seconds[lane] > limits[lane]) continue;
        const long place = panel->places ? panel->places[lane] : lane;
        found[lane] = nearest_within(centres, groups, limits[lane], scores + lane,
                                     panel->rows + place * centres->n_features);
    }
}

// Writes each lane's label among the centres of `groups` to `found`. Unless `bounds` is null, it
// gets a panel of upper bounds, and then at each of those groups' places a panel of lower bounds.
__attribute__((noinline)) static void label_panel(const Centres* centres, uint groups,
                                                  const Panel* panel, global float* scores,
                                                  int* found, global float* bounds) {
    Ranking by_group[MOST_GROUPS][VECTORS], best[VECTORS];
    floats factors[VECTORS];
    UNROLLED(v, VECTORS) {
        best[v] = (Ranking){INFINITY, INFINITY, 0};
        factors[v] = -2 * load_lanes(v, panel->units);
    }
    FOR_BITS(group, groups) {
        rank_group(centres, group, panel->words, factors, scores, by_group[group]);
        UNROLLED(v, VECTORS) {
            rank(best + v, by_group[group][v].least, by_group[group][v].centre);
            best[v].second = least_of(by_group[group][v].second, best[v].second);
        }
    }

    ints is_close[VECTORS];
    UNROLLED(v, VECTORS) {
        const Ranking in_tile = rank_tile(best[v].centre, scores + v * LANES);
        best[v].second = least_of(in_tile.second, best[v].second);
        const Ruler ruler =
            ruler_of(centres->bound, load_lanes(v, panel->norms), load_lanes(v, panel->residuals));
        const floats upper = cutoff_for(greatest_distance(ruler, best[v].least), ruler.blur);
        is_close[v] = !(least_distance(ruler, best[v].second) > upper);
        store_lanes(in_tile.centre, v, found);
        if (!bounds) continue;
        store_lanes(upper, v, bounds);
        // A lower bound leaves out the row's own centre, where that is certain.
        FOR_BITS(group, groups) {
            const Ranking ranked = by_group[group][v];
            const ints has_own = (ranked.least == best[v].least) & ~is_close[v];
            const floats score = has_own ? least_of(in_tile.second, ranked.second) : ranked.least;
            store_lanes(least_distance(ruler, score), v, bounds + (1 + group) * PANEL);
        }
    }
    if (centres->numbers)
        UNROLLED(lane, PANEL) found[lane] = centres->numbers[found[lane]];
    if (lane_bits(is_close)) rescore_close(centres, groups, panel, best, scores, found);
}

// Returns how many of the labels changed.
ALWAYS_INLINE int replace_labels(const int* found, int height, global int* labels) {
    int n_changed = 0;
    if (height == PANEL) {
        ints changed = 0;
        UNROLLED(v, VECTORS) {
            changed -= load_lanes(v, labels) != load_lanes(v, found);
            store_lanes(load_lanes(v, found), v, labels);
        }
        UNROLLED(lane, LANES) n_changed += changed[lane];
    } else {
        for (int lane = 0; lane < height; lane++) {
            n_changed += labels[lane] != found[lane];
            labels[lane] = found[lane];
        }
    }
    return n_changed;
}

// The panel that starts at row `first`.
ALWAYS_INLINE Panel panel_at(Panel all, long first, long n_rows, const Centres* centres) {
    const Panel panel = {all.words + first * centres->n_words,
                         all.units + first,
                         all.norms + first,
                         all.residuals + first,
                         0,
                         all.rows + first * centres->n_features,
                         min(n_rows - first, (long)PANEL)};
    return panel;
}
