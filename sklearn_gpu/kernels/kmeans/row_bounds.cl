// A GPU's two bounds for each row: `uppers` on the distance to its own centre, and `lowers` on that
// to every other. docs/exactness.md has the proof. `scores` are an assignment's: see ScoreRecord.
//   piece_t  the words of a packed row that lie together

#define OUTWARD (4 * ROUNDING)

ALWAYS_INLINE float rounded_up(double value) { return value * (1 + OUTWARD); }
ALWAYS_INLINE float rounded_down(double value) { return value > 0 ? value * (1 - OUTWARD) : 0; }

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

// Counts the rows that would be in doubt even if no centre drifted farther than `slow_drift`.
kernel void forecast_doubt(global const float* uppers, global const float* lowers,
                           global const int* labels, long n_rows, global const double* drifts,
                           double slow_drift, global int* n_doubtful) {
    int count = 0;
    FOR_EACH(row, n_rows) {
        count += !(lowers[row] - slow_drift > uppers[row] + fmin(drifts[labels[row]], slow_drift));
    }
    if (count) atomic_add(n_doubtful, count);
}

// Moves the bounds with the centres, and lists the rows in doubt. The rows have just been assigned
// among the `fast` centres alone, and no other has drifted farther than `slow_drift`.
kernel void list_doubtful(global const float* norms, global const float* residuals, long n_rows,
                          global const float* extremes, double dot_error, double blur,
                          int n_features, global const int* fast, global const int* fast_labels,
                          global const float* scores, global const double* drifts,
                          double slow_drift, global const int* labels, global float* uppers,
                          global float* lowers, global int* doubtful, global int* n_doubtful) {
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    FOR_EACH(row, n_rows) {
        const Query query = query_of(norms[row], residuals[row]);
        const bool is_own = fast[fast_labels[row]] == labels[row];
        float upper = rounded_up(uppers[row] + drifts[labels[row]]);
        if (is_own) upper = fmin(upper, distance_at_most(bound, query, scores[3 * row + 1]));
        const float lower = fmin(rounded_down(lowers[row] - slow_drift),
                                 distance_at_least(bound, query, scores[3 * row + 2 * is_own]));
        uppers[row] = upper;
        lowers[row] = lower;
        if (!(lower > upper * bound.growth + bound.blur)) doubtful[atomic_inc(n_doubtful)] = row;
    }
}

// Copies the listed rows into whole panels. The last of them fills the padding.
kernel void gather_rows(global const int* listed, long n_listed, int n_pieces,
                        global const word_t* words, global const float* units,
                        global const float* norms, global const float* residuals,
                        global const int* labels, global word_t* gathered_words,
                        global float* gathered_units, global float* gathered_norms,
                        global float* gathered_residuals, global int* gathered_labels) {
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
kernel void renew_bounds(global const float* norms, global const float* residuals, long n_rows,
                         global const float* extremes, double dot_error, double blur,
                         int n_features, global const float* scores, int is_gathered,
                         global const int* listed, global const int* gathered_labels,
                         global int* labels, global float* uppers, global float* lowers) {
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    FOR_EACH(i, n_rows) {
        const long row = is_gathered ? listed[i] : i;
        const Query query = query_of(norms[i], residuals[i]);
        uppers[row] = distance_at_most(bound, query, scores[3 * i + 1]);
        lowers[row] = distance_at_least(bound, query, scores[3 * i + 2]);
        if (is_gathered) labels[row] = gathered_labels[i];
    }
}
