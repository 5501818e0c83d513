// The first stage: each problem's scale and the formats of its sums, from its magnitudes.
//   DIGITS  the bits of x_t's significand
//   WEIGHT_EXPONENT  as in kmeans/update.py

#define HALF_EXPONENT 14      // Differences of values below this power of two fit float16.
#define GREATEST_SCALING 490  // Beyond it, float64's own underflow would show among scaled values.
#define LEAST_EXPONENT -1074

ALWAYS_INLINE double magnitude_of(bits_t bits) { return PASTE(as_, x_t)(bits); }

// As frexp gives it. The magnitude may yet be refused.
ALWAYS_INLINE int exponent_of(double magnitude) {
    return magnitude > 0 && magnitude < (double)INFINITY ? ilogb(magnitude) + 1 : 0;
}

// The Limbs.spanning of kmeans/update.py.
ALWAYS_INLINE Format spanning(int bottom, int top, int marker_exponent) {
    const int n_limbs = CEIL_DIV(top - max(bottom, LEAST_EXPONENT) + 1, LIMB_BITS);
    const Format format = {max(top + 1 - LIMB_BITS * n_limbs, LEAST_EXPONENT), n_limbs,
                           marker_exponent};
    return format;
}

ALWAYS_INLINE bool are_equal(Extremes weights) { return weights.lowest == weights.greatest; }

ALWAYS_INLINE void set_formats(global State* state, double least, double greatest,
                               Extremes weights) {
    const int low = greatest == 0 ? 1 : exponent_of(least);
    const int top = greatest == 0 ? 1 : exponent_of(greatest);
    const int lightest =
        WEIGHT_EXPONENT + exponent_of(weights.least) - exponent_of(weights.greatest);
    state->plain = spanning(low - DIGITS, top, top);
    state->weighted = are_equal(weights)
                          ? state->plain
                          : spanning(low + lightest - 54, top + WEIGHT_EXPONENT, top);
}

// What step 0 leaves for each part.
typedef struct {
    bits_t of_rows[2], of_centres[2];
    double of_weights[3];
} Measures;

ALWAYS_INLINE Extremes extremes_in(global const Measures* parts, int n_parts) {
    Extremes all = extremes_of(parts->of_weights[0]);
    for (int part = 0; part < n_parts; part++)
        UNROLLED(i, 3) all = joined(all, extremes_of(parts[part].of_weights[i]));
    return all;
}

// Tells whether the problem can go on.
ALWAYS_INLINE bool judge(Problem p, global const Measures* parts, int n_parts, double allowed,
                         int n_limbs) {
    bits_t least = MAGNITUDE_MASK, greatest = 0, of_all = 0;
    for (int part = 0; part < n_parts; part++) {
        least = min(least, parts[part].of_rows[0]);
        greatest = max(greatest, parts[part].of_rows[1]);
        of_all = max(max(of_all, greatest), parts[part].of_centres[1]);
    }
    const Extremes weights = extremes_in(parts, n_parts);
    set_formats(p.state, magnitude_of(least + (greatest > 0)), magnitude_of(greatest), weights);
    const int exponent = HALF_EXPONENT - exponent_of(magnitude_of(of_all));
    p.state->scale = ldexp(1.0, min(exponent, GREATEST_SCALING));
    return max(p.state->weighted.n_limbs, p.state->plain.n_limbs) <= n_limbs &&
           magnitude_of(of_all) <= allowed && weights.lowest >= 0 && weights.greatest > 0 &&
           weights.greatest < (double)INFINITY;
}

// Writes the weights for the sums and for seeding, after the given ones.
ALWAYS_INLINE void scale_weights(Problem p, Extremes extremes, global double* weights) {
    const Range own = own_rows(p);
    const int top = exponent_of(extremes.greatest);
    FOR_ITEMS(row, own.start, own.stop) {
        const double given = weights[row];
        weights[FOR_SUMS * p.n_rows + row] =
            are_equal(extremes) ? 1 : ldexp(given, WEIGHT_EXPONENT - top);
        weights[FOR_SEEDING * p.n_rows + row] = ldexp(given, p.state->seeding_exponent - top);
    }
}

// Step 0 goes over the rows, their weights, and any given centres, in `n_measured` parts. Step 1
// sets a problem aside if it has bad weights or a magnitude beyond `allowed`, or needs more limbs
// than `n_limbs`. Step 2 is only for given weights. Problems may share those.
kernel void find_formats(global const x_t* rows, global double* weights, global x_t* centres,
                         global int* labels, global long* states, global long* work,
                         const long sizes[9], const long places[16], int n_parts, long first_step,
                         long stop_step, int n_measured, double allowed, int n_limbs,
                         global int* n_set_aside) {
    local bits_t leasts[GROUP], greatests[GROUP];
    local Extremes extremes[GROUP];
    FOR_OWN_TASKS(task) {
        const Problem p = PROBLEM_OF(task);
        global Measures* parts = ARRAY(p, Measures, DISTANCES);
        FOR_STEPS(step) {
            if (step == 0) {
                const Range own = own_rows(p), weighed = own_range(p, p.n_weights, BLOCK);
                const Range given = own_range(p, p.n_trials ? 0 : p.n_clusters, 1);
                measure(p.rows, own.start * p.n_features, own.stop * p.n_features, leasts,
                        greatests, parts[p.part].of_rows);
                measure(p.centres, given.start * p.n_features, given.stop * p.n_features, leasts,
                        greatests, parts[p.part].of_centres);
                write_extremes(p.weights, weighed.start, weighed.stop, extremes,
                               parts[p.part].of_weights);
            } else if (step == 1) {
                if (ITEM == 0 && !judge(p, parts, n_measured, allowed, n_limbs)) {
                    p.state->last_step = 0;
                    atomic_inc(n_set_aside);
                }
            } else if (p.number == 0 || sizes[WEIGHTS_STRIDE]) {
                scale_weights(p, extremes_in(parts, n_measured),
                              weights + p.number * sizes[WEIGHTS_STRIDE]);
            }
        }
    }
}
