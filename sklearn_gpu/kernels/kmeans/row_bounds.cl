// A GPU's two bounds for each row: `uppers` on the distance to its own centre, and `lowers` on that
// to every other. docs/exactness.md has the proof. `scores` are an assignment's: see ScoreRecord.
//   piece_t  the words of a packed row that lie together

// How far a centre may be that float64 puts no farther than one that scores at most `score`.
ALWAYS_INLINE float distance_at_most(Bound bound, Query query, double score) {
    const double gamma = bound.dot_error;
    const double squared = score * (score > 0 ? 1 + OUTWARD : 1 - OUTWARD) +
                           query.norm * ((1 + 2 * ROUNDING) * (1 + 2 * NORM_ERROR + 2.25 * gamma)) +
                           UNDERFLOW_ERROR;
    const double packed = sqrt((squared < 0 ? 0 : squared) / (1 - 2 * NORM_ERROR - 4 * gamma));
    const double distance = packed + displacement(bound, query, query.length + packed);
    return rounded_up(distance * bound.growth + bound.blur);
}

// How near a centre may be that scores at least `score`.
ALWAYS_INLINE float distance_at_least(Bound bound, Query query, double score) {
    const double gamma = bound.dot_error;
    const double squared = score * (score > 0 ? 1 - OUTWARD : 1 + OUTWARD) +
                           query.norm * ((1 - 2 * ROUNDING) * (1 - 2 * NORM_ERROR - 2.25 * gamma)) -
                           UNDERFLOW_ERROR;
    const double packed = sqrt((squared > 0 ? squared : 0) / (1 + 2 * NORM_ERROR + 4 * gamma));
    const double moved = displacement(bound, query, query.length);
    return rounded_down(packed * (1 - bound.residual_ratio - OUTWARD) - moved);
}

ALWAYS_INLINE bool keeps_label(Bound bound, float upper, float lower) {
    return lower > upper * bound.growth + bound.blur;
}

// How many of an assignment's `capacity` rows its ScoreRecord has left it.
ALWAYS_INLINE long n_counted(global const int* counts, long n_before, long capacity) {
    return max(min(counts[0] - n_before, capacity), (long)0);
}

// Moves the bounds with the centres, and lists the rows in doubt. The rows have just been assigned
// among the fast centres alone. A row in doubt is first measured from its own centre.
kernel void list_doubtful(global const x_t* rows, global const float* norms,
                          global const float* residuals, global const y_t* centres, int n_centres,
                          int n_features, double scale, global const float* extremes,
                          double dot_error, double blur, global const int* order,
                          global const int* fast_labels, global const float* scores,
                          global const float* drifts, global const int* labels,
                          global float* uppers, global float* lowers, global int* doubtful,
                          global int* state) {
    local int loose[GROUP], n_loose;
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    const float drift = slow_drift(drifts, order, state[FAST_PASS + 1], n_centres);
    const long n_rows = state[FAST_PASS];
    for (long first = GROUP_ID * GROUP; first < n_rows; first += N_GROUPS * GROUP) {
        const long row = first + ITEM;
        if (ITEM == 0) n_loose = 0;
        sync_group();
        float lower = 0;
        if (row < n_rows) {
            const bool is_own = order[fast_labels[row]] == labels[row];
            const Query query = query_of(norms[row], residuals[row]);
            const float upper = rounded_up((double)uppers[row] + drifts[labels[row]]);
            lower = fmin(rounded_down((double)lowers[row] - drift),
                         distance_at_least(bound, query, scores[3 * row + 2 * is_own]));
            uppers[row] = upper;
            lowers[row] = lower;
            if (lower > 0 && !keeps_label(bound, upper, lower)) loose[atomic_inc(&n_loose)] = row;
        }
        sync_group();
        for (int i = TEAM_ID; i < n_loose; i += N_TEAMS) {
            const long own = loose[i];
            const float upper =
                measured(rows + own * n_features, centres + (long)labels[own] * n_features,
                         n_features, scale, blur);
            if (LEADS_TEAM) uppers[own] = upper;
        }
        sync_group();
        if (row < n_rows && !keeps_label(bound, uppers[row], lower))
            doubtful[atomic_inc(state + LISTED_PASS)] = row;
    }
}

// Copies the listed rows into whole panels. The last of them fills the padding.
kernel void gather_rows(global const int* listed, global const int* counts, long n_before,
                        long capacity, int n_pieces, global const word_t* words,
                        global const float* units, global const float* norms,
                        global const float* residuals, global const int* labels,
                        global word_t* gathered_words, global float* gathered_units,
                        global float* gathered_norms, global float* gathered_residuals,
                        global int* gathered_labels) {
    const long n_listed = n_counted(counts, n_before, capacity);
    for (long i = get_global_id(0); i < CEIL_DIV(n_listed, PANEL) * PANEL;
         i += get_global_size(0)) {
        const long row = listed[min(i, n_listed - 1)];
        global const piece_t* from =
            (global const piece_t*)words + row / PANEL * PANEL * n_pieces + row % PANEL;
        global piece_t* to =
            (global piece_t*)gathered_words + i / PANEL * PANEL * n_pieces + i % PANEL;
        for (long piece = 0; piece < n_pieces; piece++) to[piece * PANEL] = from[piece * PANEL];
        gathered_units[i] = units[row];
        gathered_norms[i] = norms[row];
        gathered_residuals[i] = residuals[row];
        gathered_labels[i] = labels[row];
    }
}

// Sets the bounds of rows that were assigned among all centres. Gathered ones get their labels too.
kernel void renew_bounds(global const float* norms, global const float* residuals,
                         global const int* counts, long n_before, long capacity,
                         global const float* extremes, double dot_error, double blur,
                         int n_features, global const float* scores, int is_gathered,
                         global const int* listed, global const int* gathered_labels,
                         global int* labels, global float* uppers, global float* lowers) {
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    FOR_EACH(i, n_counted(counts, n_before, capacity)) {
        const long row = is_gathered ? listed[i] : i;
        const Query query = query_of(norms[i], residuals[i]);
        uppers[row] = distance_at_most(bound, query, scores[3 * i + 1]);
        lowers[row] = distance_at_least(bound, query, scores[3 * i + 2]);
        if (is_gathered) labels[row] = gathered_labels[i];
    }
}
