// The first stage: each problem's scale and the formats of its sums, from its magnitudes.
//   DIGITS  the bits of x_t's significand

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

ALWAYS_INLINE void set_formats(global State* state, double least, double greatest) {
    const int low = greatest == 0 ? 1 : exponent_of(least);
    const int top = greatest == 0 ? 1 : exponent_of(greatest);
    global const int* weights = state->weight_exponents;
    state->plain = spanning(low - DIGITS, top, top);
    state->weighted =
        weights[1] ? spanning(low + weights[0] - 54, top + weights[1], top) : state->plain;
}

// Step 0 goes over the rows, and any given centres, in `n_measured` parts. Step 1 sets a problem
// aside if it has a magnitude beyond `allowed`, or needs more limbs than `n_limbs`.
kernel void find_formats(global const x_t* rows, global const double* weights, global x_t* centres,
                         global int* labels, global long* states, global long* work,
                         const long sizes[9], const long places[16], int n_parts, long first_step,
                         long stop_step, int n_measured, double allowed, int n_limbs,
                         global int* n_set_aside) {
    local bits_t leasts[GROUP], greatests[GROUP];
    FOR_OWN_TASKS(task) {
        const Problem p = PROBLEM_OF(task);
        global bits_t* extents = ARRAY(p, bits_t, DISTANCES);
        FOR_STEPS(step) {
            if (step == 0) {
                const Range own = own_rows(p);
                const Range given = own_range(p, p.n_trials ? 0 : p.n_clusters, 1);
                measure(p.rows, own.start * p.n_features, own.stop * p.n_features, leasts,
                        greatests, extents + 4 * p.part);
                measure(p.centres, given.start * p.n_features, given.stop * p.n_features, leasts,
                        greatests, extents + 4 * p.part + 2);
            } else if (ITEM == 0) {
                bits_t least = MAGNITUDE_MASK, greatest = 0, of_all = 0;
                for (int part = 0; part < n_measured; part++) {
                    least = min(least, extents[4 * part]);
                    greatest = max(greatest, extents[4 * part + 1]);
                    of_all = max(max(of_all, greatest), extents[4 * part + 3]);
                }
                set_formats(p.state, magnitude_of(least + (greatest > 0)), magnitude_of(greatest));
                const int exponent = HALF_EXPONENT - exponent_of(magnitude_of(of_all));
                p.state->scale = ldexp(1.0, min(exponent, GREATEST_SCALING));
                const int needed = max(p.state->weighted.n_limbs, p.state->plain.n_limbs);
                if (needed > n_limbs || !(magnitude_of(of_all) <= allowed)) {
                    p.state->last_step = 0;
                    atomic_inc(n_set_aside);
                }
            }
        }
    }
}
