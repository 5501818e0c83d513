// Limits on the score, beyond which a row is provably too far. docs/exactness.md has the proof,
// whose symbols the comments give.
//   BOUND_LANES  queries that a call takes at once

#define ROUNDING 0x1p-24           // u
#define NORM_ERROR (3 * ROUNDING)  // epsilon
#define UNDERFLOW_ERROR 0x1p-100   // eta
#define LEAST_NORM 0x1p-48         // alpha: shorter rows are stored as zero.
#define GREATEST_NORM 0x1p62       // Longer rows are out of range, and get an infinite norm.

#if BOUND_LANES == 1
typedef double doubles;
#else
typedef PASTE(double, BOUND_LANES) doubles;
#endif

// What holds for every row that is searched.
typedef struct {
    double dot_error;       // gamma
    double residual_ratio;  // rho
    double radius;          // R
    double growth;          // 1 + delta
    double blur;            // zeta
} Bound;

ALWAYS_INLINE Bound bound_of(double dot_error, double residual_ratio, double greatest_norm,
                             double blur, int n_features) {
    const Bound bound = {dot_error, residual_ratio, sqrt(greatest_norm * (1 + 2 * ROUNDING)),
                         1 + (n_features + 8) * 0x1p-50, blur};
    return bound;
}

typedef struct {
    doubles norm;      // Squared, as stored.
    doubles length;    // a, rounded up.
    doubles residual;  // r
} Query;

ALWAYS_INLINE Query query_of(doubles norm, doubles residual) {
    const Query query = {norm, sqrt(norm * (1 + 2 * ROUNDING)), residual};
    return query;
}

ALWAYS_INLINE doubles lesser(doubles a, doubles b) { return a < b ? a : b; }

// B: the longest row within `cutoff` of the query.
ALWAYS_INLINE doubles longest_within(Bound bound, Query query, doubles cutoff) {
    const doubles sum = query.length + cutoff + query.residual + LEAST_NORM;
    return lesser(sum * (1 / (1 - bound.residual_ratio)), bound.radius);
}

// How far packing moves a query and a row, together.
ALWAYS_INLINE doubles displacement(Bound bound, Query query, doubles length) {
    return query.residual + bound.residual_ratio * length + LEAST_NORM;
}

// E: the error in computing a score from packed rows.
ALWAYS_INLINE doubles score_error(Bound bound, Query query, doubles length) {
    return (NORM_ERROR * length + 2 * bound.dot_error * query.length) * length + UNDERFLOW_ERROR;
}

// F: how far packing moves a score.
ALWAYS_INLINE doubles packing_error(Bound bound, Query query, doubles length) {
    const doubles moved = bound.residual_ratio * length + LEAST_NORM;
    return moved * (2 * (length + query.length) + moved) + 2 * query.residual * (length + moved);
}

// No row within `cutoff` scores higher.
ALWAYS_INLINE doubles limit_within(Bound bound, Query query, doubles cutoff) {
    const doubles length = longest_within(bound, query, cutoff);
    const doubles packed = (cutoff + displacement(bound, query, length)) * bound.growth;
    return packed * packed - query.norm * (1 - 2 * ROUNDING) + score_error(bound, query, length);
}

ALWAYS_INLINE doubles unless_out_of_range(Query query, doubles limit) {
    return query.norm < (double)INFINITY ? limit : (doubles)INFINITY;
}

// The limit for rows that float64 may put at `distance`, in the frame's units, or nearer.
ALWAYS_INLINE doubles limit_for_distance(Bound bound, Query query, doubles distance) {
    return unless_out_of_range(query,
                               limit_within(bound, query, distance * bound.growth + bound.blur));
}

// The limit for rows that float64 may put as near as some row that scores at most `score`.
ALWAYS_INLINE doubles limit_for_score(Bound bound, Query query, doubles score) {
    const double gamma = bound.dot_error;
    const doubles squared =
        (score + query.norm * ((1 + 2 * ROUNDING) * (1 + 2 * NORM_ERROR + 2.25 * gamma)) +
         UNDERFLOW_ERROR) *
        (1 / (1 - 2 * NORM_ERROR - 4 * gamma));
    const doubles packed = sqrt(squared > 0.0 ? squared : (doubles)0.0);  // H
    const doubles distance =
        packed + displacement(bound, query, lesser(query.length + packed, bound.radius));  // T
    // T': float64 puts a row beyond it behind any that is within `distance`.
    const doubles cutoff = distance * bound.growth + bound.blur;

    // The first limit is tight for near rows. The second is for rows much shorter than the query.
    const doubles length = longest_within(bound, query, cutoff);
    const doubles by_products =
        score + 2 * (score_error(bound, query, length) + packing_error(bound, query, length)) +
        (cutoff - distance) * (cutoff + distance);
    return unless_out_of_range(query, lesser(limit_within(bound, query, cutoff), by_products));
}
