// A warp ranks the centres for 32 rows on tensor cores, by an upper bound on each one's *gain*,
// q.y - |y|^2 / 2. Those that may be the nearest are measured. docs/exactness.md has the bound.
//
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

// A warp packs the run that starts at `first`.
ALWAYS_INLINE void pack_run(Problem p, const x_t* values, long count, long first, Packed packed) {
    const x_t* origin = ARRAY(p, x_t, OF_FEATURES);
    const double scale = p.state->scale;
    const Errors errors = Errors::of(p);
    for (long top = first; top < first + RUN; top += 16) {
        float squares[2] = {0, 0};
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
    for (long first = clusters.start + ITEM / 32 * RUN; first < clusters.stop; first += GROUP)
        pack_run(p, p.centres, p.n_clusters, first, Packed::at(p, OF_CENTRES, p.n_clusters));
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

// A thread's gains for a row form a grid: the runs of centres down, and its eight places in a run
// across. It keeps the greatest of each place, and those of the two best runs.
#define PLACES 8
#define OFFSET_OF(place) ((place) / 2 * 8 + (place) % 2)  // In a run, from the thread's first.

struct Best {
    float by_place[PLACES], greatest, second;
    int start;  // Of the first run that has the greatest.

    __forceinline__ void clear() {
        UNROLLED(place, PLACES) by_place[place] = NO_GAIN;
        greatest = second = NO_GAIN, start = 0;
    }

    __forceinline__ void include(const float (&gains)[PLACES], int own_start) {
        float most = gains[0];
        UNROLLED(place, PLACES) {
            if (place) most = fmax(most, gains[place]);
            by_place[place] = fmax(by_place[place], gains[place]);
        }
        second = fmax(second, fmin(greatest, most));
        if (most > greatest) start = own_start;
        greatest = fmax(greatest, most);
    }

    // A bit for each centre of a run whose place has such a gain.
    __forceinline__ uint reaching(float limit) const {
        uint bits = 0;
        UNROLLED(place, PLACES)
            if (by_place[place] >= limit) bits |= 1u << OFFSET_OF(place);
        return bits << LANE % 4 * 2;
    }
};

ALWAYS_INLINE void multiply_block(uint4 a, uint b_low, uint b_high, float (&sums)[4]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
}

// A thread has rows first + 8 r + LANE / 4, and the centres that are 2 (LANE % 4) + c modulo 8.
// Narrow rows take one step, and so stay in registers.
template <bool is_narrow>
ALWAYS_INLINE void rank_run(Problem p, const uint4* rows, const float (&lengths)[4], Packed centres,
                            Best (&best)[4]) {
    const int n_steps = is_narrow ? 1 : n_steps_of(p), block_size = 32 * n_steps;
    UNROLLED(r, 4) best[r].clear();
    float slopes[4];
    UNROLLED(r, 4) slopes[r] = Errors::of(p).by_product * lengths[r];
    const uint4 *own_rows = rows + LANE, *columns = centres.words + LANE;
    const uint4 first_step[2] = {own_rows[0], own_rows[block_size]};
    const float4* numbers = (const float4*)centres.numbers + LANE % 4;
    for (int start = 0; start < p.n_clusters;
         start += RUN, numbers += RUN / 2, columns += 2 * block_size) {
        float gains[2][4][4];
        UNROLLED(column, 4) {
            const float4 two = numbers[column * 4];
            UNROLLED(r, 4) {
                gains[r / 2][column][r % 2 * 2] = fma(slopes[r], two.x, two.y);
                gains[r / 2][column][r % 2 * 2 + 1] = fma(slopes[r], two.z, two.w);
            }
        }
        const uint4 *a[2] = {own_rows, own_rows + block_size},
                    *b[2] = {columns, columns + block_size};
#pragma unroll 2
        for (int step = 0; step < n_steps; step++) {
            UNROLLED(block, 2) {
                const uint4 column = *b[block];
                UNROLLED(half, 2) {
                    const uint4 row = is_narrow ? first_step[half] : *a[half];
                    multiply_block(row, column.x, column.z, gains[half][2 * block]);
                    multiply_block(row, column.y, column.w, gains[half][2 * block + 1]);
                }
            }
            UNROLLED(i, 2) a[i] += 32, b[i] += 32;
        }
        UNROLLED(r, 4) {
            float own[PLACES];
            UNROLLED(place, PLACES) own[place] = gains[r / 2][place / 2][r % 2 * 2 + place % 2];
            best[r].include(own, start);
        }
    }
}

// A row that the bound leaves open, and its candidates: two labels, the lower in the low bits, or
// every centre whose remainder modulo RUN has its bit set.
#define LABEL_BITS 17
struct Open {
    ulong row : 29, is_pair : 1, candidates : 2 * LABEL_BITS;
};

// The nearest centre gains at least this. In a tie, one of the places is that of the greatest gain.
ALWAYS_INLINE float limit_from(Problem p, float length, const Best& best, Packed centres) {
    float b = 0;
    for (uint left = best.reaching(best.greatest); left; left &= left - 1)
        b = fmax(b, centres.numbers[best.start + __ffs(left) - 1].x);
    const Errors errors = Errors::of(p);
    const float error = (errors.by_product * length + errors.by_square * b) * b +
                        errors.by_length * (length + b) + errors.constant +
                        0x1p-34f * length * length;
    return best.greatest - 2 * error;
}

// Four threads share a row. The first labels it or lists it, and tells whether its label changed.
ALWAYS_INLINE bool decide(Problem p, long row, float length, const Best& best, Packed centres) {
    float limit = limit_from(p, length, best, centres);
    UNROLLED(round, 2) limit = fmax(limit, __shfl_xor_sync(ALL_LANES, limit, 1 << round));
    uint remainders = best.reaching(limit);
    const bool has_one = __popc(remainders) == 1 && best.second < limit;
    int last = has_one ? best.start + __ffs(remainders) - 1 : 0;
    // The candidates are counted above the sum of their labels. Several count as three.
    const int one = 4 << LABEL_BITS;
    int sum = has_one ? one + last : remainders ? 3 * one : 0;
    UNROLLED(round, 2) {
        remainders |= __shfl_xor_sync(ALL_LANES, remainders, 1 << round);
        sum += __shfl_xor_sync(ALL_LANES, sum, 1 << round);
        last = max(last, __shfl_xor_sync(ALL_LANES, last, 1 << round));
    }
    if (LANE % 4 || row >= p.n_rows) return false;
    if (sum < 2 * one) return replace_label(p, row, last);
    const bool is_pair = sum < 3 * one;
    const ulong pair = (ulong)last << LABEL_BITS | (sum - 2 * one - last);
    Open* opens = ARRAY(p, Open, DISTANCES);
    opens[atomic_inc(&p.state->n_open)] = {(ulong)row, is_pair, is_pair ? pair : remainders};
    return false;
}

ALWAYS_INLINE void prefetch_run(Problem p, Packed rows, long first) {
    const uint4* words = rows.words + first * 2 * n_steps_of(p);
#pragma unroll 1
    for (int i = 8 * LANE; i < 2 * RUN * n_steps_of(p); i += 8 * 32)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(words + i));
    asm volatile("prefetch.global.L2 [%0];" ::"l"(rows.numbers + first + LANE));
}

// Returns how many labels the warp changed, in its first thread.
ALWAYS_INLINE int label_rows(Problem p, bool is_first) {
    const Range own = own_rows(p);
    const Packed rows = Packed::at(p, OF_ROWS, p.n_rows);
    const Packed centres = Packed::at(p, OF_CENTRES, p.n_clusters);
    int n_changed = is_first;
    for (long first = own.start + ITEM / 32 * RUN; first < own.stop; first += GROUP) {
        float lengths[4];
        UNROLLED(r, 4) lengths[r] = rows.numbers[first + 8 * r + LANE / 4].x;
        // Each would otherwise keep the warp waiting for memory.
        asm volatile("prefetch.global.L1 [%0];" ::"l"(p.labels + min(first + LANE, p.n_rows - 1)));
        if (first + GROUP < own.stop) prefetch_run(p, rows, first + GROUP);
        Best best[4];
        const uint4* words = rows.words + first * 2 * n_steps_of(p);
        if (n_steps_of(p) == 1)
            rank_run<true>(p, words, lengths, centres, best);
        else
            rank_run<false>(p, words, lengths, centres, best);
        UNROLLED(r, 4)
            n_changed += decide(p, first + 8 * r + LANE / 4, lengths[r], best[r], centres);
    }
    n_changed = __reduce_add_sync(ALL_LANES, n_changed);
    return LANE ? 0 : n_changed;
}

kernel void pack_rows(global const x_t* rows, global const double* weights, global x_t* centres,
                      global int* labels, global long* states, global long* work,
                      const long sizes[9], const long places[16], int n_parts, long step) {
    const Problem p = PROBLEM_OF(GROUP_ID);
    const Range own = own_rows(p);
    for (long first = own.start + ITEM / 32 * RUN; first < own.stop; first += GROUP)
        pack_run(p, p.rows, p.n_rows, first, Packed::at(p, OF_ROWS, p.n_rows));
}

#define MOST_UNSHARED_FEATURES 16

// A team of `sharers` measures an open row's candidates. Returns the labels that it changed, in its
// first thread.
template <int sharers>
ALWAYS_INLINE int measure_rows(Problem p, int n_open) {
    int n_changed = 0;
    for (int i = (p.part * GROUP + ITEM) / sharers; i < n_open; i += p.n_parts * GROUP / sharers) {
        const Open open = ARRAY(p, Open, DISTANCES)[i];
        const ulong candidates = open.candidates;
        const int low = candidates % (1 << LABEL_BITS), high = candidates >> LABEL_BITS;
        const int step = open.is_pair ? high - low : RUN,
                  stop = open.is_pair ? high + 1 : p.n_clusters;
        double least = INFINITY;
        int label = INT_MAX;
        for (uint left = open.is_pair ? 1 : candidates; left; left &= left - 1)
            for (int centre = open.is_pair ? low : __ffs(left) - 1; centre < stop; centre += step) {
                const x_t *x = row_of(p, open.row), *y = centre_of(p, centre);
                const double key = sharers == 1 ? squared_distance(x, y, p.n_features)
                                                : team_squared_distance(x, y, p.n_features);
                if (key < least || (key == least && centre < label)) least = key, label = centre;
            }
        if (ITEM % sharers == 0) n_changed += replace_label(p, open.row, label);
    }
    return n_changed;
}

kernel void measure_open(global const x_t* rows, global const double* weights, global x_t* centres,
                         global int* labels, global long* states, global long* work,
                         const long sizes[9], const long places[16], int n_parts, long step) {
    const Problem p = PROBLEM_OF(GROUP_ID);
    const int n_open = step > p.state->last_step ? 0 : p.state->n_open;
    const int n_changed = p.n_features <= MOST_UNSHARED_FEATURES ? measure_rows<1>(p, n_open)
                                                                 : measure_rows<TEAM>(p, n_open);
    if (n_changed) atomic_add(&p.state->n_changed, n_changed);
}
