// Whether a row's two least scores decide its label.

#define MOST_DISCOUNT 0.25  // It keeps discounted scores within float32.

// E(b) + F(b) is at most c2 b^2 + c1 b + c0, for a centre of length b.
struct Errors {
    double c2, c1, c0;

    static __forceinline__ Errors of(Bound bound, Query query) {
        const double rho = bound.residual_ratio, moved = query.residual + LEAST_NORM;
        return {NORM_ERROR + rho * (2 + rho),
                2 * ((bound.dot_error + rho) * query.length + moved * (1 + rho)),
                score_error(bound, query, 0) + packing_error(bound, query, 0)};
    }
};

// The limit on discounted scores divided by 1 + discount, from a centre with this score and squared
// length. It rests on each centre's own error, all of which but a constant the discount pays for.
ALWAYS_INLINE double discounted_limit(Bound bound, Query query, double discount, double score,
                                      double norm) {
    const double length = sqrt(norm * (1 + 2 * ROUNDING));
    const double distance = query.length + length + displacement(bound, query, length);
    const double cutoff = distance * bound.growth + bound.blur;
    const double allowed = score + score_error(bound, query, length) +
                           packing_error(bound, query, length) +
                           (cutoff - distance) * (cutoff + distance);
    const auto [c2, c1, c0] = Errors::of(bound, query);
    const double spare = discount / (1 + discount) * (1 - 2 * ROUNDING) - c2;
    return spare > 0 ? allowed + c1 * c1 * (0.25 / spare) + c0 : INFINITY;
}

// How an undecided row is screened again: with products times `stretch`, which is 1 + discount.
struct Retry {
    float limit, stretch;
};

// If the leading centre is short, a discount that suits its length lets far fewer others pass. That
// length counts as at least a sixteenth of the longest rival's, or many long ones would pass.
ALWAYS_INLINE Retry retry_for(Bound bound, Query query, double limit, double score, double norm) {
    const Retry plain = {(float)limit, 1};
    if (4 * norm > bound.radius * bound.radius) return plain;
    const Errors errors = Errors::of(bound, query);
    const double length = fmax(sqrt(norm), fmin(bound.radius, 2 * query.length) / 16);
    const float stretch = 1 + fmin(errors.c1 / (2 * length) + errors.c2, MOST_DISCOUNT);
    const double discount = stretch - 1.0,
                 discounted = discounted_limit(bound, query, discount, score, norm);
    const bool is_tighter = 2 * (discounted + discount * norm - score) < limit - score;
    return is_tighter ? Retry{(float)(discounted * stretch), stretch} : plain;
}

struct Judge {
    Bound bound;
    double discount, unstretch;
    const float *centre_norms, *extremes;

    static __forceinline__ Judge of(const float* centre_norms, int n_centres, int n_features,
                                    const float* extremes, double dot_error, double blur) {
        const double discount = discount_for(centre_norms, n_centres, n_features, extremes);
        return {bound_of(dot_error, extremes[0], extremes[1], blur, n_features), discount,
                1 / (1 + discount), centre_norms, extremes};
    }

    // If the proposal may be wrong, `retry` is set. `scores`, unless null, is as in ScoreRecord.
    __forceinline__ bool accepts(Query query, float least, float second, int proposal, Retry& retry,
                                 float* scores = nullptr) const {
        const auto slack = [](double score) {
            return fabs(score) * COLUMN_ERROR + UNDERFLOW_ERROR;
        };
        // In a near-tie, the least run and the least place may cross at some other centre.
        const bool is_named = second - slack(second) > least + slack(least);
        const auto own_norm = [&] { return is_named ? centre_norms[proposal] : extremes[1]; };
        const double norm = discount ? own_norm() : 0;
        const double score = (least + slack(least) + discount * norm) * unstretch;
        const double others = (second - slack(second)) * unstretch;
        const double limit = limit_for_score(bound, query, score);
        const bool is_certain =
            is_named &&
            (others > limit ||
             (discount && others > discounted_limit(bound, query, discount, score, norm)));
        if (scores) {
            scores[0] = (least - slack(least)) * unstretch;
            scores[1] = score;
            scores[2] = is_certain ? others : (least - slack(least)) * unstretch;
        }
        if (!is_certain) retry = retry_for(bound, query, limit, score, own_norm());
        return is_certain;
    }
};
