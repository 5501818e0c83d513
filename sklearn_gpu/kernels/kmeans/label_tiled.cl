// What labels a panel's rows with their nearest centres. The rows are the queries here.
//
// Items keep each row's two least scores. If the second is beyond the limit that the first allows,
// the label is certain. For each other row, the whole group takes the rough distance to every
// centre, and the items that hold a near one go on to float64.
//   rough_t  the wider of x_t and y_t

// The centres that are screened. Packed centre i is row numbers[i] of `values`, or else row i.
typedef struct {
    global const word_t* words;
    global const float *units, *norms;
    int count;
    global const y_t* values;
    global const int* numbers;
} Rivals;

ALWAYS_INLINE long rival_at(Rivals rivals, long i) {
    return rivals.numbers ? rivals.numbers[i] : i;
}

// Whether one of this item's centres may be the nearest. `least_bits` is the group's.
ALWAYS_INLINE bool holds_a_near_one(global const x_t* row, Rivals rivals, int n_features,
                                    local int* least_bits) {
    if (DIRECTIONS) return true;
    sync_group();
    if (ITEM == 0) *least_bits = INT_MAX;
    sync_group();
    float least = INFINITY;
    for (long i = ITEM; i < rivals.count; i += GROUP) {
        global const y_t* centre = rivals.values + rival_at(rivals, i) * n_features;
        rough_t sum = 0;
        for (int j = 0; j < n_features; j++) {
            const rough_t gap = row[j] - centre[j];
            sum = fma(gap, gap, sum);
        }
        least = fmin(least, (float)sum);
    }
    // Floats that aren't negative are ordered as their bits.
    atomic_min(least_bits, as_int(least));
    sync_group();
    return least <= limit_beside(as_float(*least_bits), n_features);
}

ALWAYS_INLINE int nearest_centre(global const x_t* row, Rivals rivals, int n_features,
                                 local double* distances, local int* labels) {
    double least = INFINITY;
    int label = INT_MAX;
    const Direction direction = direction_of_x(row, n_features);
    const bool is_near = holds_a_near_one(row, rivals, n_features, labels);
    const int n_measured = is_near * (direction.exists ? rivals.count : 1);  // Or all centres tie.
    for (long i = ITEM; i < n_measured; i += GROUP) {
        const long centre = direction.exists ? rival_at(rivals, i) : 0;
        const double distance =
            key_from(direction, row, rivals.values + centre * n_features, n_features);
        if (distance < least || (distance == least && centre < label)) {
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

// Returns row r's to item r of the first PANEL.
ALWAYS_INLINE Best find_two_least(Panel own, Rivals rivals, int n_words, local float* shared) {
    Best best[OWN];
    UNROLLED(i, OWN) {
        best[i].least = best[i].second = INFINITY;
        best[i].label = 0;
    }
    for (long start = 0; start < rivals.count; start += TILE) {
        float dots[OWN][OWN];
        multiply_panels(own, panel_at(rivals.words, rivals.units, start, n_words), n_words, shared,
                        dots);
        UNROLLED(j, OWN) {
            const int centre = start + OWN_ROW(ACROSS, j);
            const float norm = rivals.norms[centre];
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
    return merged;
}
