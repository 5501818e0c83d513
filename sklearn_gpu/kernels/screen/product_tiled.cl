// The float32 dot products of two panels of 128 rows. Each of 16 x 16 items holds 8 x 8 of them.

#define SIDE 16
#define OWN 8
#define DEPTH 8  // Features in local memory at a time.
#define STAGED (DEPTH * PANEL / GROUP)

// An item's rows are two runs of four, which it reads as vectors without bank conflicts.
#define OWN_ROW(place, i) ((i) / 4 * (PANEL / 2) + (place) * 4 + (i) % 4)
#define DOWN (ITEM / SIDE)
#define ACROSS (ITEM % SIDE)

#define MIN_RESIDENT_GROUPS 2

ALWAYS_INLINE void fetch(global const float* panel, int start, int n_words, float* staged) {
    UNROLLED(i, STAGED) {
        const int at = start * PANEL + i * GROUP + ITEM;
        staged[i] = at < n_words * PANEL ? panel[at] : 0;
    }
}

// `shared` holds 2 * DEPTH * PANEL floats. dots[i][j] pairs a's row OWN_ROW(DOWN, i) with b's row
// OWN_ROW(ACROSS, j). An item whose dots aren't wanted only fetches for the others.
ALWAYS_INLINE void multiply_if(bool are_wanted, global const float* a, global const float* b,
                               int n_words, local float* shared, float dots[OWN][OWN]) {
    float a_staged[STAGED], b_staged[STAGED];
    UNROLLED(i, OWN)
        UNROLLED(j, OWN) dots[i][j] = 0;
    fetch(a, 0, n_words, a_staged);
    fetch(b, 0, n_words, b_staged);
    for (int start = 0; start < n_words; start += DEPTH) {
        sync_group();
        UNROLLED(i, STAGED) {
            shared[i * GROUP + ITEM] = a_staged[i];
            shared[DEPTH * PANEL + i * GROUP + ITEM] = b_staged[i];
        }
        sync_group();
        fetch(a, start + DEPTH, n_words, a_staged);
        fetch(b, start + DEPTH, n_words, b_staged);
        if (are_wanted)
            UNROLLED(word, DEPTH) {
                float a_own[OWN], b_own[OWN];
                UNROLLED(i, OWN) {
                    a_own[i] = shared[word * PANEL + OWN_ROW(DOWN, i)];
                    b_own[i] = shared[(DEPTH + word) * PANEL + OWN_ROW(ACROSS, i)];
                }
                UNROLLED(i, OWN)
                    UNROLLED(j, OWN) dots[i][j] = fma(a_own[i], b_own[j], dots[i][j]);
            }
    }
}

ALWAYS_INLINE void multiply_panels(global const float* a, global const float* b, int n_words,
                                   local float* shared, float dots[OWN][OWN]) {
    multiply_if(true, a, b, n_words, shared, dots);
}

ALWAYS_INLINE float score_of(float dot, float norm) { return fma(dot, -2.0f, norm); }
