// Rows and centres are packed alike, in blocks of 16 by 16 features, each lane's eight together.

#define ALL_LANES 0xffffffffu
#define LANE (ITEM % 32)
#define RUN 32  // Rows, or centres, that a warp takes at once.
#define NO_GAIN -0x1p100f

ALWAYS_INLINE int n_steps_of(Problem p) { return CEIL_DIV(p.n_features, 16); }

// The error of a gain, for a row of length a and a centre of length b, is within
// by_product a b + by_square b^2 + by_length (a + b) + constant.
struct Errors {
    float by_product, by_square, by_length, constant;

    static __forceinline__ Errors of(Problem p) {
        const float gamma = (40 * n_steps_of(p) + 12) * 0x1p-24f;
        const float alpha = 0x1p-14f * sqrt((float)p.n_features);
        return {2.2f * 0x1p-11f + 2 * gamma, gamma, 2 * alpha,
                2 * alpha * alpha + n_steps_of(p) * 0x1p-18f};
    }
};

// The packed values of `count` rows or centres, and after them two numbers for each.
struct Packed {
    uint4* words;
    float2* numbers;  // Its length, and for a centre what its gains start from.

    static __forceinline__ Packed at(Problem p, int place, long count) {
        uint4* words = ARRAY(p, uint4, place);
        return {words, (float2*)(words + CEIL_DIV(count, RUN) * RUN * 2 * n_steps_of(p))};
    }
};

// Packs a range of whole runs, of which each warp takes 16 at a time.
ALWAYS_INLINE void pack_runs(Problem p, const x_t* values, long count, Range own, Packed packed) {
    const x_t* origin = ARRAY(p, x_t, OF_FEATURES);
    const double scale = p.state->scale;
    const Errors errors = Errors::of(p);
    const long stop = own.start < own.stop ? CEIL_DIV(own.stop, RUN) * RUN : 0;
    for (long top = own.start + ITEM / 32 * 16; top < stop; top += GROUP / 2) {
        float squares[2] = {0, 0};
#pragma unroll 2
        for (int step = 0; step < n_steps_of(p); step++) {
            uint words[4] = {0};
            double sums[2] = {squares[0], squares[1]};
            UNROLLED(i, 8) {
                const long row = top + LANE / 4 + i / 2 % 2 * 8;
                const int j = step * 16 + i / 4 * 8 + LANE % 4 * 2 + i % 2;
                const bool is_there = row < count && j < p.n_features;
                const double exact =
                    is_there ? ((double)values[row * p.n_features + j] - origin[j]) * scale : 0;
                float value = exact;
                sums[i / 2 % 2] += exact * exact;
                words[i / 2] |= round_to_half(&value) << i % 2 * 16;
            }
            UNROLLED(half, 2) squares[half] = sums[half];
            packed.words[(top / 16 * n_steps_of(p) + step) * 32 + LANE] = {words[0], words[1],
                                                                           words[2], words[3]};
        }
        UNROLLED(half, 2) {
            UNROLLED(round, 2)
                squares[half] += __shfl_xor_sync(ALL_LANES, squares[half], 1 << round);
            const long row = top + LANE / 4 + half * 8;
            const float length = sqrt(squares[half]);
            const float start =
                errors.by_length * length + (errors.by_square - 0.5f) * squares[half];
            if (LANE % 4 == 0) packed.numbers[row] = {length, row < count ? start : NO_GAIN};
        }
    }
}

ALWAYS_INLINE void follow_centres(Problem p, Range clusters) {
    pack_runs(p, p.centres, p.n_clusters, clusters, Packed::at(p, OF_CENTRES, p.n_clusters));
}

ALWAYS_INLINE x_t median_of(x_t a, x_t b, x_t c) { return fmax(fmin(a, b), fmin(fmax(a, b), c)); }

// The origin is a median of medians, which no outlier drags away from the other rows.
ALWAYS_INLINE void begin_labelling(Problem p) {
    FOR_ITEMS(j, 0, p.n_features) {
        x_t medians[9];
        const auto sampled = [&](int i) { return row_of(p, i * p.n_rows / 27)[j]; };
        UNROLLED(i, 9) medians[i] = median_of(sampled(i), sampled(i + 9), sampled(i + 18));
        UNROLLED(i, 3) medians[i] = median_of(medians[i], medians[i + 3], medians[i + 6]);
        ARRAY(p, x_t, OF_FEATURES)[j] = median_of(medians[0], medians[1], medians[2]);
    }
    sync_group();
    follow_centres(p, {0, p.n_clusters});
}
