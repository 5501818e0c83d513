// A warp ranks the centres for its rows on tensor cores, by an upper bound on each one's *gain*,
// q.y - |y|^2 / 2. It lists the rows that this leaves open. docs/exactness.md has the bound.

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

// A warp takes `n_blocks` of 16 rows. A thread has rows first + 8 r + LANE / 4, and the centres
// that are 2 (LANE % 4) + c modulo 8. If `n_held` isn't 0, the rows have so many steps, and stay in
// registers.
template <int n_held, int n_blocks>
ALWAYS_INLINE void rank_run(Problem p, const uint4* rows, const float (&lengths)[2 * n_blocks],
                            Packed centres, Best (&best)[2 * n_blocks]) {
    const int n_steps = n_held ? n_held : n_steps_of(p), block_size = 32 * n_steps;
    UNROLLED(r, 2 * n_blocks) best[r].clear();
    float slopes[2 * n_blocks];
    UNROLLED(r, 2 * n_blocks) slopes[r] = Errors::of(p).by_product * lengths[r];
    const uint4 *own_rows = rows + LANE, *columns = centres.words + LANE;
    uint4 held[n_blocks][n_held ? n_held : 1];
    UNROLLED(block, n_blocks)
        UNROLLED(step, n_held) held[block][step] = own_rows[block * block_size + 32 * step];
    const float4* numbers = (const float4*)centres.numbers + LANE % 4;
    for (int start = 0; start < p.n_clusters;
         start += RUN, numbers += RUN / 2, columns += 2 * block_size) {
        float gains[n_blocks][4][4];
        UNROLLED(column, 4) {
            const float4 two = numbers[column * 4];
            UNROLLED(r, 2 * n_blocks) {
                gains[r / 2][column][r % 2 * 2] = fma(slopes[r], two.x, two.y);
                gains[r / 2][column][r % 2 * 2 + 1] = fma(slopes[r], two.z, two.w);
            }
        }
#pragma unroll(n_held ? n_held : 2)
        for (int step = 0; step < n_steps; step++)
            UNROLLED(half, 2) {
                const uint4 column = columns[half * block_size + 32 * step];
                UNROLLED(block, n_blocks) {
                    const uint4 row =
                        n_held ? held[block][step] : own_rows[block * block_size + 32 * step];
                    multiply_block(row, column.x, column.z, gains[block][2 * half]);
                    multiply_block(row, column.y, column.w, gains[block][2 * half + 1]);
                }
            }
        UNROLLED(r, 2 * n_blocks) {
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

ALWAYS_INLINE void prefetch_rows(Problem p, Packed rows, long first, int count) {
    const uint4* words = rows.words + first * 2 * n_steps_of(p);
#pragma unroll 1
    for (int i = 8 * LANE; i < 2 * count * n_steps_of(p); i += 8 * 32)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(words + i));
    asm volatile("prefetch.global.L2 [%0];" ::"l"(rows.numbers + first + LANE % count));
}

// Takes the group's rows. Returns how many labels the warp changed, in its first thread.
template <int n_held, int n_blocks>
ALWAYS_INLINE int rank_rows(Problem p, Packed centres, bool is_first) {
    const Range own = own_rows(p);
    const Packed rows = Packed::at(p, OF_ROWS, p.n_rows);
    const int count = 16 * n_blocks, stride = GROUP / 32 * count;
    int n_changed = is_first;
    for (long first = own.start + ITEM / 32 * count; first < own.stop; first += stride) {
        float lengths[2 * n_blocks];
        UNROLLED(r, 2 * n_blocks) lengths[r] = rows.numbers[first + 8 * r + LANE / 4].x;
        // Each would otherwise keep the warp waiting for memory.
        asm volatile("prefetch.global.L1 [%0];" ::"l"(p.labels + min(first + LANE, p.n_rows - 1)));
        if (first + stride < own.stop) prefetch_rows(p, rows, first + stride, count);
        Best best[2 * n_blocks];
        rank_run<n_held, n_blocks>(p, rows.words + first * 2 * n_steps_of(p), lengths, centres,
                                   best);
        UNROLLED(r, 2 * n_blocks)
            n_changed += decide(p, first + 8 * r + LANE / 4, lengths[r], best[r], centres);
    }
    n_changed = __reduce_add_sync(ALL_LANES, n_changed);
    return LANE ? 0 : n_changed;
}
