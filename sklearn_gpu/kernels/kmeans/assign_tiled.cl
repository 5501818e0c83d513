// Labels each row with its nearest centre. The rows are the queries here.
//
// Items keep each row's two least scores. If the second is beyond the limit that the first allows,
// the label is certain. For each other row, the whole group takes the rough distance to every
// centre, and the items that hold a near one go on to float64.
//   rough_t  the wider of x_t and y_t

// Whether one of this item's centres may be the nearest. `least_bits` is the group's.
ALWAYS_INLINE bool holds_a_near_one(global const x_t* row, global const y_t* centres, int n_centres,
                                    int n_features, local int* least_bits) {
    if (DIRECTIONS) return true;
    sync_group();
    if (ITEM == 0) *least_bits = INT_MAX;
    sync_group();
    float least = INFINITY;
    for (long centre = ITEM; centre < n_centres; centre += GROUP) {
        rough_t sum = 0;
        for (int j = 0; j < n_features; j++) {
            const rough_t gap = row[j] - centres[centre * n_features + j];
            sum = fma(gap, gap, sum);
        }
        least = fmin(least, (float)sum);
    }
    atomic_min(least_bits,
               as_int(least));  // Floats that aren't negative are ordered as their bits.
    sync_group();
    return least <= limit_beside(as_float(*least_bits), n_features);
}

ALWAYS_INLINE int nearest_centre(global const x_t* row, global const y_t* centres, int n_centres,
                                 int n_features, local double* distances, local int* labels) {
    double least = INFINITY;
    int label = INT_MAX;
    const Direction direction = direction_of_x(row, n_features);
    const bool is_near = holds_a_near_one(row, centres, n_centres, n_features, labels);
    const int n_measured = is_near * (direction.exists ? n_centres : 1);  // Or all centres tie.
    for (long centre = ITEM; centre < n_measured; centre += GROUP) {
        const double distance = key_from(direction, row, centres + centre * n_features, n_features);
        if (distance < least) {
            least = distance;
            label = centre;
        }
    }
    sync_group();
    distances[ITEM] = least;
    labels[ITEM] = label;
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        sync_group();
        const int other = ITEM + gap;
        if (ITEM < gap && (distances[other] < distances[ITEM] ||
                           (distances[other] == distances[ITEM] && labels[other] < labels[ITEM]))) {
            distances[ITEM] = distances[other];
            labels[ITEM] = labels[other];
        }
    }
    sync_group();
    return labels[0];
}

typedef struct {
    float least, second;
    int label;
} Best;

ALWAYS_INLINE void consider(Best* best, float score, int label) {
    if (score < best->second) {  // Never for padding, whose score is NaN.
        best->second = fmax(score, best->least);
        if (score < best->least) {
            best->least = score;
            best->label = label;
        }
    }
}

kernel void assign(global const x_t* rows, long n_rows, global const word_t* words,
                   global const float* units, global const float* norms,
                   global const float* residuals, global const y_t* centres, int n_centres,
                   global const word_t* centre_words, global const float* centre_units,
                   global const float* centre_norms, global const float* extremes, double dot_error,
                   double blur, int n_features, int n_words, global float* scratch,
                   int keeps_scores, global float* scores, int is_gathered,
                   global const int* origins, global int* labels, global int* n_changed) {
    local float shared[2 * DEPTH * PANEL];
    local double distances[GROUP];
    local int item_labels[GROUP], found[PANEL], undecided[PANEL], n_undecided, changed;
    const long first = GROUP_ID * PANEL;
    if (ITEM == 0) {
        n_undecided = 0;
        changed = 0;
    }

    Best best[OWN];
    UNROLLED(i, OWN) {
        best[i].least = best[i].second = INFINITY;
        best[i].label = 0;
    }
    for (long start = 0; start < n_centres; start += TILE) {
        float dots[OWN][OWN];
        multiply_panels(panel_at(words, units, first, n_words),
                        panel_at(centre_words, centre_units, start, n_words), n_words, shared,
                        dots);
        UNROLLED(j, OWN) {
            const int centre = start + OWN_ROW(ACROSS, j);
            const float norm = centre_norms[centre];
            UNROLLED(i, OWN) consider(best + i, score_of(dots[i][j], norm), centre);
        }
    }

    // Item r gathers what the 16 items across found for row r: least scores, labels, then seconds.
    Best merged = {INFINITY, INFINITY, 0};
    int holder = 0;
    UNROLLED(field, 3) {
        sync_group();
        UNROLLED(i, OWN)
            shared[ACROSS * PANEL + OWN_ROW(DOWN, i)] = field == 0   ? best[i].least
                                                        : field == 1 ? as_float(best[i].label)
                                                                     : best[i].second;
        sync_group();
        if (ITEM < PANEL && field == 1) merged.label = as_int(shared[holder * PANEL + ITEM]);
        for (int across = 0; across < SIDE && ITEM < PANEL && field != 1; across++) {
            if (field == 0) {
                consider(&merged, shared[across * PANEL + ITEM], across);
                holder = merged.label;
            } else
                merged.second = fmin(merged.second, shared[across * PANEL + ITEM]);
        }
    }

    const bool has_row = ITEM < PANEL && first + ITEM < n_rows;
    if (has_row) {
        const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
        const Query query = query_of(norms[first + ITEM], residuals[first + ITEM]);
        found[ITEM] = merged.label;
        const bool is_open = merged.second <= (float)limit_for_score(bound, query, merged.least);
        if (is_open) undecided[atomic_inc(&n_undecided)] = ITEM;
        if (keeps_scores) {
            global float* kept = scores + 3 * (first + ITEM);
            kept[0] = kept[1] = merged.least;
            kept[2] = is_open ? merged.least : merged.second;
        }
    }
    sync_group();
    for (int i = 0; i < n_undecided; i++) {
        const long row = is_gathered ? origins[first + undecided[i]] : first + undecided[i];
        const int label = nearest_centre(rows + row * n_features, centres, n_centres, n_features,
                                         distances, item_labels);
        if (ITEM == 0) found[undecided[i]] = label;
    }
    sync_group();
    if (has_row && labels[first + ITEM] != found[ITEM]) {
        labels[first + ITEM] = found[ITEM];
        atomic_inc(&changed);
    }
    sync_group();
    if (ITEM == 0 && changed) atomic_add(n_changed, changed);
}
