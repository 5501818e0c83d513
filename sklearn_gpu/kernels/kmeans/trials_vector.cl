// Sets bit t of a row's mask if trial centre t may be nearer to it than any centre so far.
//
// Each panel is scored only against the trials whose bits its entry of `needed` has.

#define MOST_AT_ONCE 4

typedef struct {
    global const word_t* words;
    global const float *units, *norms;
} Trials;

// Screens the lowest `count` trials of `left`, and returns the others. Memory bounds this, and
// skipped panels mislead the hardware's prefetching, so it fetches the `next` panel as it goes.
ALWAYS_INLINE uint screen_some(const int count, uint left, Trials trials,
                               global const word_t* panel, global const word_t* next, int n_words,
                               global const float* units, global const float* limits,
                               ints mask[VECTORS]) {
    int chosen[MOST_AT_ONCE];
    global const word_t* columns[MOST_AT_ONCE];
    ints dots[MOST_AT_ONCE][VECTORS];
    UNROLLED(i, count) {
        chosen[i] = left ? __builtin_ctz(left) : chosen[0];
        left &= left - 1;
        columns[i] = trials.words + (long)chosen[i] / TILE * TILE * n_words + chosen[i] % TILE;
        UNROLLED(v, VECTORS) dots[i][v] = 0;
    }
    for (long word = 0; word < n_words; word++) {
        UNROLLED(line, CEIL_DIV(PANEL, 16))
            __builtin_prefetch(next + word * PANEL + 16 * line, 0, 2);
        UNROLLED(i, count)
            UNROLLED(v, VECTORS)
                dots[i][v] +=
                    multiply_pairs(__builtin_astype((ints)(columns[i][word * TILE]), codes_t),
                                   __builtin_astype(load_lanes(v, panel + word * PANEL), codes_t));
    }
    UNROLLED(i, count)
        UNROLLED(v, VECTORS) {
            const floats score = score_of(dots[i][v], trials.units[chosen[i]],
                                          trials.norms[chosen[i]], -2 * load_lanes(v, units));
            mask[v] |= (score <= load_lanes(v, limits)) & (1 << chosen[i]);
        }
    return left;
}

// A `needed_stride` of 0 gives every panel the same entry.
kernel void screen_trials(global const word_t* words, global const float* units, long n_rows,
                          global const float* limits, global const word_t* trial_words,
                          global const float* trial_units, global const float* trial_norms,
                          int n_trials, int n_words, global int* masks, long masks_stride,
                          global const int* needed, long needed_stride) {
    const Trials trials = {trial_words, trial_units, trial_norms};
    const long n_panels = CEIL_DIV(n_rows, PANEL), last = share_stop(n_panels) - 1;
    FOR_EACH(panel, n_panels) {
        const long first = panel * PANEL;
        uint left = needed[panel * needed_stride] & ((1 << n_trials) - 1);
        long next = min(panel + 1, last);
        while (left && next < last && !needed[next * needed_stride]) next++;
        ints mask[VECTORS];
        UNROLLED(v, VECTORS) mask[v] = 0;
#define SCREEN_SOME(count)                                                                    \
    screen_some(count, left, trials, words + first * n_words, words + next * PANEL * n_words, \
                n_words, units + first, limits + first, mask)
        while (left) left = popcount(left) > 2 ? SCREEN_SOME(MOST_AT_ONCE) : SCREEN_SOME(2);
        UNROLLED(batch, SCREENED / TRIALS)
            UNROLLED(v, VECTORS)
                store_lanes(mask[v] >> batch * TRIALS & (1 << TRIALS) - 1, v,
                            masks + batch * masks_stride + first);
    }
}
