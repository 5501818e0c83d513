// A row's two least scores.
//
// A thread's scores form a grid: runs of RUN scores down, and places within a run across. Any two
// scores differ in run or in place, so the two least scores follow from the least of each run and
// of each place, at little more than two comparisons per score.
#define RUN 8
#define NO_SCORE 0x1p127f

struct Best {
    float least = NO_SCORE, second = NO_SCORE;
    int label = 0;

    __forceinline__ void include(float score) {
        second = fmin(second, fmax(least, score));
        least = fmin(least, score);
    }

    // The number replaces the last three bits, so that the least score tells where it came from.
    __forceinline__ void include(float score, int number) {
        include(as_float((as_int(score) & -RUN) | number));
    }
    __forceinline__ int number() const { return as_int(least) & (RUN - 1); }

    static __forceinline__ Best of_places(const float (&by_place)[RUN]) {
        Best across;
        UNROLLED(place, RUN) across.include(by_place[place], place);
        return across;
    }

    // Two threads whose numbers differ in `bit` each take over one of two rows.
    static __forceinline__ Best halved(Best first, Best second, int bit) {
        Best kept = ITEM & bit ? second : first;
        const Best offered = ITEM & bit ? first : second;
        const float other_least = __shfl_xor_sync(ALL_LANES, offered.least, bit);
        const int other_label = __shfl_xor_sync(ALL_LANES, offered.label, bit);
        kept.second = fmin(kept.second, __shfl_xor_sync(ALL_LANES, offered.second, bit));
        if (other_least < kept.least) kept.label = other_label;
        kept.include(other_least);
        return kept;
    }
};
