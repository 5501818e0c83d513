// The second kernel of the tensor-core assignment. It needs none of the others' shared memory.
//   KEEPS_SCORES  whether to write `scores`, which takes more registers. Not after rank_narrow.

#define MIN_RESIDENT_GROUPS 3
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

// How `rescore_centres` screens a row again: with products times `stretch`, which is 1 + discount.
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

// It lists the undecided records, and replaces their two scores by their Retry. After rank_narrow,
// record i is of row doubtful[i], and otherwise of row i.
kernel void decide(global const float* norms, global const float* residuals, long n_rows,
                   global const float* centre_norms, int n_centres, int n_features,
                   global const float* extremes, double dot_error, double blur, int n_parts,
                   global float* leasts, global float* seconds, global const int* proposals,
                   int is_narrow, global const int* doubtful, global const int* n_doubtful,
                   global int* undecided, global int* n_undecided, global float* scores,
                   global int* labels, global int* n_changed) {
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    const double discount = discount_for(centre_norms, n_centres, n_features, extremes);
    const double unstretch = 1 / (1 + discount);
    const auto slack = [](double score) { return fabs(score) * COLUMN_ERROR + UNDERFLOW_ERROR; };
    int changed = 0;
    struct Loaded {
        float least, second, norm, residual;
        int proposal, label, row;
    };
    const auto load = [&](long i) {
        const int row = is_narrow ? doubtful[i] : i;
        return Loaded{leasts[i],    seconds[i],  norms[row], residuals[row],
                      proposals[i], labels[row], row};
    };
    // The next row's loads are in flight during this one's long chain of float64 arithmetic.
    const long n_open = is_narrow ? *n_doubtful : n_rows;
    const long start = get_global_id(0), step = get_global_size(0);
    Loaded next = start < n_open ? load(start) : Loaded{};
    for (long i = start; i < n_open; i += step) {
        auto [least, second, row_norm, residual, proposal, label, row] = next;
        if (i + step < n_open) next = load(i + step);
        const Query query = query_of(row_norm, residual);
        for (long at = i + n_rows; at < n_parts * n_rows; at += n_rows) {
            second = fmin(fmin(second, seconds[at]), fmax(least, leasts[at]));
            if (leasts[at] < least) {
                least = leasts[at];
                proposal = proposals[at];
            }
        }
        // In a near-tie, the least run and the least place may cross at some other centre.
        const bool is_named = second - slack(second) > least + slack(least);
        const double norm = !discount ? 0 : is_named ? centre_norms[proposal] : extremes[1];
        const double score = (least + slack(least) + discount * norm) * unstretch;
        const double others = (second - slack(second)) * unstretch;
        const double limit = limit_for_score(bound, query, score);
        if (KEEPS_SCORES) {
            scores[3 * i] = scores[3 * i + 2] = (least - slack(least)) * unstretch;
            scores[3 * i + 1] = score;
        }
        if (is_named &&
            (others > limit ||
             (discount && others > discounted_limit(bound, query, discount, score, norm)))) {
            if (KEEPS_SCORES) scores[3 * i + 2] = others;
            if (label != proposal) {
                labels[row] = proposal;
                changed++;
            }
        } else {
            undecided[atomic_inc(n_undecided)] = i;
            const float own_norm = is_named ? centre_norms[proposal] : extremes[1];
            const Retry retry = retry_for(bound, query, limit, score, own_norm);
            leasts[i] = retry.limit;
            seconds[i] = retry.stretch;
        }
    }
    count_changes(changed, n_changed);
}
