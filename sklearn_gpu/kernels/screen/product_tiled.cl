// The float32 dot products of two panels of 128 rows. Each of 16 x 16 items holds 8 x 8 of them.

#define SIDE 16
#define OWN 8
#define DEPTH 8  // Features in local memory at a time.
#define STEP (DEPTH / FEATURES_PER_WORD)
#define STAGED (STEP * PANEL / GROUP)

// An item's rows are two runs of four, which it reads as vectors without bank conflicts.
#define OWN_ROW(place, i) ((i) / 4 * (PANEL / 2) + (place) * 4 + (i) % 4)
#define DOWN (ITEM / SIDE)
#define ACROSS (ITEM % SIDE)

#define MIN_RESIDENT_GROUPS 2

typedef struct {
    global const word_t* words;
    float unit;  // Of the one row whose words this item fetches.
} Panel;

ALWAYS_INLINE Panel panel_at(global const word_t* words, global const float* units, long first_row,
                             int n_words) {
    const Panel panel = {words + first_row * n_words, units[first_row + ITEM % PANEL]};
    return panel;
}

ALWAYS_INLINE void fetch(Panel panel, int start, int n_words, word_t* staged) {
    UNROLLED(i, STAGED) {
        const int at = start * PANEL + i * GROUP + ITEM;
        staged[i] = at < n_words * PANEL ? panel.words[at] : 0;
    }
}

// Units are powers of two, so widening a code is exact.
ALWAYS_INLINE void share_out(Panel panel, const word_t* staged, local float* shared) {
    UNROLLED(i, STAGED) {
#if FEATURES_PER_WORD == 1
        shared[i * GROUP + ITEM] = staged[i];
#else
        local float* place = shared + 2 * (i * GROUP + ITEM) - ITEM % PANEL;
        place[0] = (short)staged[i] * panel.unit;
        place[PANEL] = (staged[i] >> 16) * panel.unit;
#endif
    }
}

// `shared` holds 2 * DEPTH * PANEL floats. dots[i][j] pairs a's row OWN_ROW(DOWN, i) with b's row
// OWN_ROW(ACROSS, j). An item whose dots aren't wanted only fetches for the others.
ALWAYS_INLINE void multiply_if(bool are_wanted, Panel a, Panel b, int n_words, local float* shared,
                               float dots[OWN][OWN]) {
    word_t a_staged[STAGED], b_staged[STAGED];
    UNROLLED(i, OWN)
        UNROLLED(j, OWN) dots[i][j] = 0;
    fetch(a, 0, n_words, a_staged);
    fetch(b, 0, n_words, b_staged);
    for (int start = 0; start < n_words; start += STEP) {
        sync_group();
        share_out(a, a_staged, shared);
        share_out(b, b_staged, shared + DEPTH * PANEL);
        sync_group();
        fetch(a, start + STEP, n_words, a_staged);
        fetch(b, start + STEP, n_words, b_staged);
        if (are_wanted)
            UNROLLED(feature, DEPTH) {
                float a_own[OWN], b_own[OWN];
                UNROLLED(i, OWN) {
                    a_own[i] = shared[feature * PANEL + OWN_ROW(DOWN, i)];
                    b_own[i] = shared[(DEPTH + feature) * PANEL + OWN_ROW(ACROSS, i)];
                }
                UNROLLED(i, OWN)
                    UNROLLED(j, OWN) dots[i][j] = fma(a_own[i], b_own[j], dots[i][j]);
            }
    }
}

ALWAYS_INLINE void multiply_panels(Panel a, Panel b, int n_words, local float* shared,
                                   float dots[OWN][OWN]) {
    multiply_if(true, a, b, n_words, shared, dots);
}

ALWAYS_INLINE float score_of(float dot, float norm) { return fma(dot, -2.0f, norm); }
