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

// The two greatest gains of a row, among the centres whose numbers agree modulo 8.
// It has no default values: NVRTC applies those only to the first row of an array of arrays.
struct Best {
    float greatest, second;
    int label;

    __forceinline__ void include(float gain, int centre) {
        second = fmax(second, fmin(greatest, gain));
        if (gain > greatest) label = centre;
        greatest = fmax(greatest, gain);
    }
};

ALWAYS_INLINE void multiply_block(uint4 a, uint b_low, uint b_high, float (&sums)[4]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
}

// A thread has rows first + 8 r + LANE / 4, and the centres that are 2 (LANE % 4) + c modulo 8.
ALWAYS_INLINE void rank_run(Problem p, const uint4* rows, const float (&lengths)[4], Packed centres,
                            Best (&best)[4][2]) {
    const int block_size = 32 * n_steps_of(p);
    UNROLLED(r, 4) best[r][0] = best[r][1] = {NO_GAIN, NO_GAIN, 0};
    float slopes[4];
    UNROLLED(r, 4) slopes[r] = Errors::of(p).by_product * lengths[r];
    for (int start = 0; start < p.n_clusters; start += RUN) {
        float gains[2][4][4];
        UNROLLED(column, 4) {
            const float4 two = ((const float4*)(centres.numbers + start))[column * 4 + LANE % 4];
            UNROLLED(r, 4) {
                gains[r / 2][column][r % 2 * 2] = fma(slopes[r], two.x, two.y);
                gains[r / 2][column][r % 2 * 2 + 1] = fma(slopes[r], two.z, two.w);
            }
        }
        const uint4* columns = centres.words + (long)start / 16 * block_size;
#pragma unroll 1
        for (int step = 0; step < n_steps_of(p); step++) {
            const int i = 32 * step + LANE;
            const uint4 a[2] = {rows[i], rows[block_size + i]};
            UNROLLED(block, 2) {
                const uint4 b = columns[block * block_size + i];
                UNROLLED(half, 2) {
                    multiply_block(a[half], b.x, b.z, gains[half][2 * block]);
                    multiply_block(a[half], b.y, b.w, gains[half][2 * block + 1]);
                }
            }
        }
        UNROLLED(column, 4)
            UNROLLED(r, 4)
                UNROLLED(c, 2)
                    best[r][c].include(gains[r / 2][column][r % 2 * 2 + c], start + 8 * column);
    }
    UNROLLED(r, 4)
        UNROLLED(c, 2) best[r][c].label += LANE % 4 * 2 + c;
}

// A row that the bound leaves open, and its candidates: two labels, or every centre whose remainder
// modulo 8 has its bit set.
struct Open {
    ulong row : 21, first : 17, second : 17, remainders : 8;
};

// Four threads share a row. The first labels it or lists it, and tells whether its label changed.
ALWAYS_INLINE bool decide(Problem p, long row, float length, const Best (&best)[2],
                          Packed centres) {
    Best top = best[1].greatest > best[0].greatest ? best[1] : best[0];
    UNROLLED(round, 2) {
        const float other = __shfl_xor_sync(ALL_LANES, top.greatest, 1 << round);
        const int other_label = __shfl_xor_sync(ALL_LANES, top.label, 1 << round);
        if (other > top.greatest || (other == top.greatest && other_label < top.label))
            top.greatest = other, top.label = other_label;
    }
    const Errors errors = Errors::of(p);
    const float b = centres.numbers[top.label].x;
    const float error = (errors.by_product * length + errors.by_square * b) * b +
                        errors.by_length * (length + b) + errors.constant +
                        0x1p-34f * length * length;
    const float limit = top.greatest - 2 * error;
    int remainders = 0, n_passed = 0, sum_of_labels = 0;
    UNROLLED(c, 2) {
        if (best[c].greatest < limit) continue;
        remainders |= 1 << LANE % 4 * 2 + c;
        n_passed += best[c].second < limit ? 1 : 3;
        sum_of_labels += best[c].label;
    }
    int counted = n_passed << 8 | remainders;
    UNROLLED(round, 2) {
        counted += __shfl_xor_sync(ALL_LANES, counted, 1 << round);
        sum_of_labels += __shfl_xor_sync(ALL_LANES, sum_of_labels, 1 << round);
    }
    if (LANE % 4 || row >= p.n_rows) return false;
    if (counted >> 8 == 1) return replace_label(p, row, top.label);
    const ulong rival = sum_of_labels - top.label, wholly = counted >> 8 == 2 ? 0 : counted & 255;
    ARRAY(p, Open, DISTANCES)
    [atomic_inc(&p.state->n_open)] = {(ulong)row, (ulong)top.label, rival, wholly};
    return false;
}

ALWAYS_INLINE void prefetch_run(Problem p, Packed rows, long first) {
    const uint4* words = rows.words + first * 2 * n_steps_of(p);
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
        Best best[4][2];
        rank_run(p, rows.words + first * 2 * n_steps_of(p), lengths, centres, best);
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

// A warp measures an open row's candidates, and its teams take turns.
kernel void measure_open(global const x_t* rows, global const double* weights, global x_t* centres,
                         global int* labels, global long* states, global long* work,
                         const long sizes[9], const long places[16], int n_parts, long step) {
    const Problem p = PROBLEM_OF(GROUP_ID);
    const int n_open = step > p.state->last_step ? 0 : p.state->n_open, team = LANE / TEAM;
    int n_changed = 0;
    for (int i = (p.part * GROUP + ITEM) / 32; i < n_open; i += n_parts * GROUP / 32) {
        const Open open = ARRAY(p, Open, DISTANCES)[i];
        double least = INFINITY;
        int label = INT_MAX;
        const auto offer = [&](double distance, int centre) {
            if (distance < least || (distance == least && centre < label))
                least = distance, label = centre;
        };
        const auto measure = [&](int centre) {
            offer(team_squared_distance(row_of(p, open.row), centre_of(p, centre), p.n_features),
                  centre);
        };
        if (!open.remainders) measure(team % 2 ? open.second : open.first);
        for (uint left = open.remainders; left; left &= left - 1)
            for (int centre = __ffs(left) - 1 + 8 * team; centre < p.n_clusters;
                 centre += 8 * 32 / TEAM)
                measure(centre);
        UNROLLED(round, 2)
            offer(__shfl_xor_sync(ALL_LANES, least, TEAM << round),
                  __shfl_xor_sync(ALL_LANES, label, TEAM << round));
        if (LANE == 0) n_changed += replace_label(p, open.row, label);
    }
    if (n_changed) atomic_add(&p.state->n_changed, n_changed);
}
