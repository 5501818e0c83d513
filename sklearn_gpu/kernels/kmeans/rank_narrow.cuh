// rank_centres for rows of few features, where comparisons cost more than products. Each warp takes
// 32 rows on its own, straight from global memory, so nothing waits at a barrier. It also labels
// the rows with a clear lead, and lists only the others as doubtful.
//   N_STEPS  steps of 16 features

#define RUN_CENTRES (4 * RUN)  // Over a row's four threads.
#define OWN_ROWS 4
#define STEP_WORDS (8 * PANEL)
#define BLOCK_WORDS 32  // From a row to the eighth after it.

// Where a thread's four features of packed row `first + ITEM % 32 / 4` begin. Their order doesn't
// matter, since both sides share it.
ALWAYS_INLINE const word_t* own_words(const word_t* words, uint first) {
    const uint lane = threadIdx.x % 32, row = first % PANEL + lane / 4;
    return words + (long)(first / PANEL) * (N_STEPS * STEP_WORDS) +
           (lane % 4 / 2 * PANEL + row) * 4 + lane % 2 * 2;
}

// Adds the products of 16 rows with 8 centres to two places of the thread's two rows.
ALWAYS_INLINE void multiply_block(const word_t (&a)[4], int2 b, bool continues, float* upper,
                                  float* lower) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};"
        : "=f"(upper[0]), "=f"(upper[1]), "=f"(lower[0]), "=f"(lower[1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y),
          "f"(continues ? upper[0] : 0), "f"(continues ? upper[1] : 0),
          "f"(continues ? lower[0] : 0), "f"(continues ? lower[1] : 0));
}

// Starts loading 32 rows: each lane a line of 8 rows of one piece.
ALWAYS_INLINE void prefetch_rows(const word_t* words, const float* units, uint first) {
    const uint lane = threadIdx.x % 32, piece = lane / 4 % (2 * N_STEPS);
    const word_t* panel = words + (long)(first / PANEL) * (N_STEPS * STEP_WORDS);
    const word_t* line = panel + (piece * PANEL + first % PANEL) * 4 + lane % 4 * BLOCK_WORDS;
    asm volatile(
        "prefetch.global.L1 [%0];" ::"l"(lane == 31 ? (const void*)(units + first) : line));
}

// Returns the unit of all the centres, if they have one that can't underflow with a row's, or 0.
ALWAYS_INLINE float shared_unit(const float* centre_units, int n_centres) {
    bool agrees = centre_units[0] >= 1;
    for (int i = ITEM; i < n_centres; i += GROUP) agrees &= centre_units[i] == centre_units[0];
    return __syncthreads_and(agrees) ? centre_units[0] : 0;
}

// Returns the ranking of row `first + ITEM % 4 * 8 + ITEM % 32 / 4`.
template <bool shares_unit>
ALWAYS_INLINE Best rank_rows(const word_t* words, const float* units, uint first,
                             const word_t* centre_words, const float* centre_units,
                             const float* centre_norms, int n_centres, float weight) {
    word_t rows[OWN_ROWS / 2][N_STEPS][4];
    float factors[OWN_ROWS], by_place[OWN_ROWS][RUN];
    Best best[OWN_ROWS];
    UNROLLED(r, OWN_ROWS) {
        UNROLLED(step, N_STEPS)
            UNROLLED(word, 2)
                rows[r / 2][step][2 * word + r % 2] =
                    __ldg(own_words(words, first) + step * STEP_WORDS + r * BLOCK_WORDS + word);
        factors[r] = weight * __ldg(units + first + threadIdx.x % 32 / 4 + 8 * r);
        UNROLLED(place, RUN) by_place[r][place] = NO_SCORE;
    }
    __builtin_assume(n_centres > 0);
#pragma unroll 1
    for (int start = 0; start < n_centres; start += RUN_CENTRES) {
        const word_t* centres = own_words(centre_words, start);
        const uint column = start + threadIdx.x % 4 * 2;
        float dots[OWN_ROWS][RUN], norms[RUN];
        UNROLLED(block, RUN / 2) {
            *(float2*)(norms + 2 * block) =
                __ldg((const float2*)(centre_norms + column) + 4 * block);
            UNROLLED(step, N_STEPS) {
                const int2 b =
                    __ldg((const int2*)(centres + step * STEP_WORDS + block * BLOCK_WORDS));
                UNROLLED(pair, OWN_ROWS / 2)
                    multiply_block(rows[pair][step], b, step > 0, dots[2 * pair] + 2 * block,
                                   dots[2 * pair + 1] + 2 * block);
            }
        }
        if (!shares_unit)
            UNROLLED(place, RUN) {
                const float unit = __ldg(centre_units + column + place / 2 * 8 + place % 2);
                UNROLLED(r, OWN_ROWS) dots[r][place] *= unit;
            }
        UNROLLED(r, OWN_ROWS) {
            float least = NO_SCORE;  // fmin skips the padding's NaN.
            UNROLLED(place, RUN) {
                const float score = fma(dots[r][place], factors[r], norms[place]);
                least = fmin(least, score);
                by_place[r][place] = fmin(by_place[r][place], score);
            }
            if (least < best[r].least) best[r].label = start;
            best[r].include(least);
        }
    }
    UNROLLED(r, OWN_ROWS) {
        const Best across = Best::of_places(by_place[r]);
        best[r].label += OWN_COLUMN(across.number());
        best[r].second = fmin(best[r].second, across.second);
    }
    return Best::halved(Best::halved(best[0], best[1], 1), Best::halved(best[2], best[3], 1), 2);
}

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
    const float tilt = tilt_for(centre_norms, n_centres, extremes), weight = -2 * (1 + tilt);
    int changed = 0;
    for (long first = get_global_id(0) & -32; first < n_rows; first += get_global_size(0)) {
        const int own = first + ITEM % 4 * 8 + ITEM % 32 / 4, row = min(own, (int)n_rows - 1);
        const float norm = norms[row], residual = residuals[row];
        const int label = labels[row];
        prefetch_rows(words, units, min(first + get_global_size(0), n_rows - 1 & -32));
        const Best best = unit ? rank_rows<true>(words, units, first, centre_words, centre_units,
                                                 centre_norms, n_centres, weight * unit)
                               : rank_rows<false>(words, units, first, centre_words, centre_units,
                                                  centre_norms, n_centres, weight);
        if (own != row) continue;
        if (!tilt && margin.is_cleared(best.least, best.second, norm, residual)) {
            if (label != best.label) labels[row] = best.label;
            changed += label != best.label;
            continue;
        }
        leasts[row] = best.least;
        seconds[row] = best.second;
        proposals[row] = best.label;
        if (!tilt) doubtful[atomic_inc(n_doubtful)] = row;
    }
    count_changes(changed, n_changed);
}
