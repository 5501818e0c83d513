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
struct Best {
    float greatest = NO_GAIN, second = NO_GAIN;
    int label = 0;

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
ALWAYS_INLINE void rank_run(Problem p, const uint4* rows, const float (&slopes)[4], Packed centres,
                            Best (&best)[4][2]) {
    const int block_size = 32 * n_steps_of(p);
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
        for (int i = LANE; i < block_size; i += 32) {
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

// The warp measures a row's candidates. Each team takes those of one of the row's four threads,
// from `leader` on: a label, or all of a remainder modulo 8 if that is given plus n_clusters.
ALWAYS_INLINE int nearest_candidate(Problem p, long row, int leader, int first_code,
                                    int second_code) {
    double least = INFINITY;
    int label = INT_MAX;
    for (int c = 0; c < 2; c++) {
        const int code = __shfl_sync(ALL_LANES, c ? second_code : first_code, leader + LANE / TEAM);
        const bool is_many = code >= p.n_clusters;
        const int stop = is_many ? p.n_clusters : code + 1;
        for (int i = is_many ? code - p.n_clusters : max(code, 0); i < stop; i += 8) {
            const double distance =
                team_squared_distance(row_of(p, row), centre_of(p, i), p.n_features);
            if (distance < least || (distance == least && i < label)) least = distance, label = i;
        }
    }
    UNROLLED(round, 2) {
        const double other = __shfl_xor_sync(ALL_LANES, least, TEAM << round);
        const int other_label = __shfl_xor_sync(ALL_LANES, label, TEAM << round);
        if (other < least || (other == least && other_label < label))
            least = other, label = other_label;
    }
    return label;
}

// Returns the label of the row that this thread shares with three others.
ALWAYS_INLINE int decide(Problem p, long first, float length, const Best (&best)[2],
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
    int codes[2], n_passed = 0;
    UNROLLED(c, 2) {
        const bool has_one = best[c].greatest >= limit, has_more = best[c].second >= limit;
        codes[c] = has_more ? p.n_clusters + LANE % 4 * 2 + c : has_one ? best[c].label : -1;
        n_passed += has_one + has_more;
    }
    UNROLLED(round, 2) n_passed += __shfl_xor_sync(ALL_LANES, n_passed, 1 << round);
    const bool is_open = n_passed > 1 && LANE % 4 == 0 && first + LANE / 4 < p.n_rows;
    for (uint open = __ballot_sync(ALL_LANES, is_open); open; open &= open - 1) {
        const int leader = __ffs(open) - 1;
        const int label = nearest_candidate(p, first + leader / 4, leader, codes[0], codes[1]);
        if (LANE == leader) top.label = label;
    }
    return top.label;
}

// Returns how many labels the warp changed, in its first thread.
ALWAYS_INLINE int label_rows(Problem p, bool is_first) {
    const Range own = own_rows(p);
    const Packed rows = Packed::at(p, OF_ROWS, p.n_rows);
    const Packed centres = Packed::at(p, OF_CENTRES, p.n_clusters);
    int n_changed = 0;
    for (long first = own.start + ITEM / 32 * RUN; first < own.stop; first += GROUP) {
        if (is_first) pack_run(p, p.rows, p.n_rows, first, rows);
        __syncwarp();
        float slopes[4];
        UNROLLED(r, 4)
            slopes[r] = Errors::of(p).by_product * rows.numbers[first + 8 * r + LANE / 4].x;
        Best best[4][2];
        rank_run(p, rows.words + first * 2 * n_steps_of(p), slopes, centres, best);
        UNROLLED(r, 4) {
            const long row = first + 8 * r + LANE / 4;
            const int label = decide(p, first + 8 * r, rows.numbers[row].x, best[r], centres);
            if (LANE % 4 || row >= p.n_rows) continue;
            n_changed += is_first || p.labels[row] != label;
            p.labels[row] = label;
        }
    }
    n_changed = __reduce_add_sync(ALL_LANES, n_changed);
    return LANE ? 0 : n_changed;
}
