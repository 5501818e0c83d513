// rank_centres for rows of few features, where comparisons cost more than products. Each warp takes
// 32 rows on its own, straight from global memory, so nothing waits at a barrier. It also labels
// the rows with a clear lead, and lists only the others as doubtful.
//   N_STEPS  steps of 16 features

#define RUN_CENTRES (4 * RUN)  // Over a row's four threads.
#define OWN_ROWS 4
#define OFFSET_ERROR (40 * (N_STEPS + 1) * 0x1p-24f)  // At least gamma + 24u.
#define STEP_WORDS (8 * PANEL)
#define BLOCK_WORDS 32  // From a row to the eighth after it.

static_assert(N_STEPS <= 2);  // The prefetch has too few lanes for more.

// Where a thread's four features of packed row `first + ITEM % 32 / 4` begin. Their order doesn't
// matter, since both sides share it.
ALWAYS_INLINE const word_t* own_words(const word_t* words, uint first) {
    const uint lane = threadIdx.x % 32, row = first % PANEL + lane / 4;
    return words + (long)(first / PANEL) * (N_STEPS * STEP_WORDS) +
           (lane % 4 / 2 * PANEL + row) * 4 + lane % 2 * 2;
}

// Adds the products of 16 rows with 8 centres to two places of the thread's two rows.
ALWAYS_INLINE void multiply_block(const word_t (&a)[4], int2 b, float* upper, float* lower) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};"
        : "=f"(upper[0]), "=f"(upper[1]), "=f"(lower[0]), "=f"(lower[1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y), "f"(upper[0]),
          "f"(upper[1]), "f"(lower[0]), "f"(lower[1]));
}

// Starts loading 32 rows: each lane a line of 8 rows of one piece, or their units or norms.
ALWAYS_INLINE void prefetch_rows(const word_t* words, const float* units, const float* norms,
                                 uint first) {
    const uint lane = threadIdx.x % 32, piece = lane / 4 % (2 * N_STEPS);
    const word_t* panel = words + (long)(first / PANEL) * (N_STEPS * STEP_WORDS);
    const void* line = panel + (piece * PANEL + first % PANEL) * 4 + lane % 4 * BLOCK_WORDS;
    if (lane >= 30) line = (lane == 30 ? units : norms) + first;
    asm volatile("prefetch.global.L1 [%0];" ::"l"(line));
}

// Returns the unit of all the centres, if they have one that can't underflow with a row's, or 0.
ALWAYS_INLINE float shared_unit(const float* centre_units, int n_centres) {
    bool agrees = centre_units[0] >= 1;
    for (int i = ITEM; i < n_centres; i += GROUP) agrees &= centre_units[i] == centre_units[0];
    return __syncthreads_and(agrees) ? centre_units[0] : 0;
}

// With their row's offset, scores aren't negative, so they compare as integers, of which Hopper
// takes three at once. The padding's NaN is then the greatest. The grid of `Best` gets a third
// side: a run's two halves.
struct Grid {
    static constexpr int NONE = 0x7f000000;  // NO_SCORE
    int least = NONE, second = NONE, start = 0;
    int by_half[2] = {NONE, NONE}, by_place[RUN / 2] = {NONE, NONE, NONE, NONE};

    __forceinline__ void include(const int (&scores)[RUN], int first_centre) {
        int halves[2];
        UNROLLED(half, 2) {
            const int* own = scores + RUN / 2 * half;
            halves[half] = min(__vimin3_s32(own[0], own[1], own[2]), own[3]);
            by_half[half] = min(by_half[half], halves[half]);
        }
        UNROLLED(place, RUN / 2)
            by_place[place] = __vimin3_s32(by_place[place], scores[place], scores[place + RUN / 2]);
        const int run = min(halves[0], halves[1]);
        if (run < least) start = first_centre;
        second = min(second, max(least, run));
        least = min(least, run);
    }

    __forceinline__ Best best() const {
        Best across;
        UNROLLED(place, RUN / 2) across.include(as_float(by_place[place]), place);
        const int other = __vimin3_s32(second, max(by_half[0], by_half[1]), as_int(across.second));
        const int half = by_half[1] < by_half[0] ? RUN_CENTRES / 2 : 0;
        return {as_float(least), as_float(other), start + half + OWN_COLUMN(across.number())};
    }
};

// A thread gives the factor and the offset of its own row, `first + ITEM % 4 * 8 + ITEM % 32 / 4`,
// and gets that row's ranking.
template <bool shares_unit>
ALWAYS_INLINE Best rank_rows(const word_t* words, uint first, float factor, float offset,
                             const word_t* centre_words, const float* centre_units,
                             const float* centre_norms, int n_centres) {
    word_t rows[OWN_ROWS / 2][N_STEPS][4];
    float factors[OWN_ROWS], offsets[OWN_ROWS];
    Grid grids[OWN_ROWS];
    UNROLLED(r, OWN_ROWS) {
        UNROLLED(step, N_STEPS)
            UNROLLED(word, 2)
                rows[r / 2][step][2 * word + r % 2] =
                    __ldg(own_words(words, first) + step * STEP_WORDS + r * BLOCK_WORDS + word);
        factors[r] = __shfl_sync(ALL_LANES, factor, r, 4);
        offsets[r] = __shfl_sync(ALL_LANES, __fdividef(offset, factor), r, 4);
    }
    __builtin_assume(n_centres > 0);
#pragma unroll 1
    for (int start = 0; start < n_centres; start += RUN_CENTRES) {
        const word_t* centres = own_words(centre_words, start);
        const uint column = start + threadIdx.x % 4 * 2;
        float dots[OWN_ROWS][RUN], norms[RUN];
        UNROLLED(r, OWN_ROWS)
            UNROLLED(place, RUN) dots[r][place] = shares_unit ? offsets[r] : 0;
        UNROLLED(block, RUN / 2) {
            *(float2*)(norms + 2 * block) =
                __ldg((const float2*)(centre_norms + column) + 4 * block);
            UNROLLED(step, N_STEPS) {
                const int2 b =
                    __ldg((const int2*)(centres + step * STEP_WORDS + block * BLOCK_WORDS));
                UNROLLED(pair, OWN_ROWS / 2)
                    multiply_block(rows[pair][step], b, dots[2 * pair] + 2 * block,
                                   dots[2 * pair + 1] + 2 * block);
            }
        }
        if (!shares_unit)
            UNROLLED(place, RUN) {
                const float unit = __ldg(centre_units + column + place / 2 * 8 + place % 2);
                UNROLLED(r, OWN_ROWS) dots[r][place] = fma(dots[r][place], unit, offsets[r]);
            }
        UNROLLED(r, OWN_ROWS) {
            int scores[RUN];
            UNROLLED(place, RUN)
                scores[place] = as_int(fma(dots[r][place], factors[r], norms[place]));
            grids[r].include(scores, start);
        }
    }
    return Best::halved(Best::halved(grids[0].best(), grids[1].best(), 1),
                        Best::halved(grids[2].best(), grids[3].best(), 1), 2);
}

// The records of doubtful rows lie side by side. With a discount, every row has one.
kernel void rank_narrow(global const word_t* words, global const float* units,
                        global const float* norms, global const float* residuals, long n_rows,
                        global const word_t* centre_words, global const float* centre_units,
                        global const float* centre_norms, int n_centres, int n_features,
                        global const float* extremes, double dot_error, double blur,
                        global float* leasts, global float* seconds, global int* proposals,
                        global int* doubtful, global int* n_doubtful, global int* labels,
                        global int* n_changed) {
    local Margin margin;
    if (ITEM == 0)
        margin = Margin::of(bound_of(dot_error, extremes[0], extremes[1], blur, n_features));
    const float unit = shared_unit(centre_units, n_centres);
    const float discount = discount_for(centre_norms, n_centres, n_features, extremes);
    const float weight = -2 * (1 + discount);
    if (discount && get_global_id(0) == 0) *n_doubtful = n_rows;
    int changed = 0;
    for (long first = get_global_id(0) & -32; first < n_rows; first += get_global_size(0)) {
        const int own = first + ITEM % 4 * 8 + ITEM % 32 / 4, row = min(own, (int)n_rows - 1);
        const float norm = norms[row], residual = residuals[row], factor = weight * units[row];
        const int label = labels[row];
        prefetch_rows(words, units, norms, min(first + get_global_size(0), n_rows - 1 & -32));
        const float length = norm * rsqrtf(fmax(norm, 0x1p-120f));
        const float offset = length * fmin(1.125f * length, 2.25f * margin.radius);
        Best best = unit ? rank_rows<true>(words, first, factor * unit, offset, centre_words,
                                           centre_units, centre_norms, n_centres)
                         : rank_rows<false>(words, first, factor, offset, centre_words,
                                            centre_units, centre_norms, n_centres);
        // A tensor core may align a tiny offset with products that are zero, and so truncate it.
        const float offset_error = fma(offset, OFFSET_ERROR, factor * unit * -0x1p-20f);
        best.least += offset_error - offset;
        best.second -= offset_error + offset;
        if (own != row) continue;
        if (!discount && margin.is_cleared(best.least, best.second, length, residual)) {
            if (label != best.label) labels[row] = best.label;
            changed += label != best.label;
            continue;
        }
        const int record = discount ? row : atomic_inc(n_doubtful);
        doubtful[record] = row;
        leasts[record] = best.least;
        seconds[record] = best.second;
        proposals[record] = best.label;
    }
    count_changes(changed, n_changed);
}
