// The first kernel of the tensor-core assignment: each row's two least scores, and whose the least
// is. The rows are the queries here.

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

    // Swaps `offered` with the thread whose number differs in `bit`, and takes in what comes back.
    __forceinline__ void merge(Best offered, int bit) {
        const float other_least = __shfl_xor_sync(ALL_LANES, offered.least, bit);
        const int other_label = __shfl_xor_sync(ALL_LANES, offered.label, bit);
        second = fmin(second, __shfl_xor_sync(ALL_LANES, offered.second, bit));
        if (other_least < least) label = other_label;
        include(other_least);
    }
};

// The centres are cut into `n_parts`, each ranked by a group of its own. Adjacent groups then read
// the same rows, which keeps wide ones in cache. Results are stored as [part][row].
// A group collects its doubtful rows in its own rows' part of `scratch`, so that it needs only one
// global atomic.
kernel void rank_centres(global const word_t* words, global const float* units,
                         global const float* norms, global const float* residuals, long n_rows,
                         global const word_t* centre_words, global const float* centre_units,
                         global const float* centre_norms, int n_centres, int n_features,
                         int n_words, global const float* extremes, double dot_error, double blur,
                         int n_parts, global float* leasts, global float* seconds,
                         global int* proposals, global int* scratch, global int* doubtful,
                         global int* n_doubtful, global int* labels, global int* n_changed) {
    local Margin margin;
    local int n_collected, first_slot;
    if (ITEM == 0) {
        margin = Margin::of(bound_of(dot_error, extremes[0], extremes[1], blur, n_features));
        n_collected = 0;
    }
    const int n_panels = CEIL_DIV(n_rows, PANEL), n_tiles = CEIL_DIV(n_centres, TILE);
    const int part = blockIdx.x % n_parts, share = blockIdx.x / n_parts;
    const int n_shares = gridDim.x / n_parts;
    const int first_panel = (long)n_panels * share / n_shares;
    const int first_tile = n_tiles * part / n_parts;
    const Panels own =
        Panels{words, units}.range(first_panel, (long)n_panels * (share + 1) / n_shares, n_words);
    const Panels centres = Panels{centre_words, centre_units, centre_norms}.range(
        first_tile, n_tiles * (part + 1) / n_parts, n_words);
    const float tilt = tilt_for(centre_norms, n_centres, extremes);
    global int* collected = scratch + first_panel * PANEL;
    int changed = 0;

    Best best[2];
    float by_place[2][RUN];
    UNROLLED(half, 2)
        UNROLLED(place, RUN) by_place[half][place] = NO_SCORE;
    stream_scores(own, centres, n_words, -2 * (1 + tilt), [&](int panel, int tile, Scores& scores) {
        // Of a row's four threads, the first ends up with one row and the second with the other.
        const int row = (first_panel + panel) * PANEL + OWN_QUERY(ITEM % 2);
        const bool ends_row = tile == centres.count - 1 && ITEM % 4 < 2 && row < n_rows;
        // These loads are in flight during the comparisons.
        const float norm = ends_row ? norms[row] : 0, residual = ends_row ? residuals[row] : 0;
        const int label = ends_row ? labels[row] : 0;
        UNROLLED(half, 2) {
            const float before = best[half].least;
            UNROLLED(run, OWN_COLUMNS / RUN) {
                float least = NO_SCORE;  // fmin skips the padding's NaN.
                UNROLLED(place, RUN) {
                    least = fmin(least, scores.at(half, run * RUN + place));
                    by_place[half][place] =
                        fmin(by_place[half][place], scores.at(half, run * RUN + place));
                }
                best[half].include(least, run);
            }
            if (best[half].least < before) best[half].label = (first_tile + tile) * TILE;
        }
        if (tile < centres.count - 1) return;

        UNROLLED(half, 2) {
            Best across;
            UNROLLED(place, RUN) {
                across.include(by_place[half][place], place);
                by_place[half][place] = NO_SCORE;
            }
            best[half].label += OWN_COLUMN(best[half].number() * RUN + across.number());
            best[half].second = fmin(best[half].second, across.second);
        }
        Best kept = ITEM % 2 ? best[1] : best[0];
        kept.merge(ITEM % 2 ? best[0] : best[1], 1);
        kept.merge(kept, 2);
        best[0] = best[1] = Best();
        if (!ends_row) return;
        if (sifts(n_parts, tilt) && margin.is_cleared(kept.least, kept.second, norm, residual)) {
            if (label != kept.label) labels[row] = kept.label;
            changed += label != kept.label;
            return;
        }
        const long at = part * n_rows + row;
        leasts[at] = kept.least;
        seconds[at] = kept.second;
        proposals[at] = kept.label;
        if (sifts(n_parts, tilt)) collected[atomic_inc(&n_collected)] = row;
    });

    count_changes(changed, n_changed);
    if (ITEM == 0) first_slot = atomic_add(n_doubtful, n_collected);
    __syncthreads();
    for (int i = ITEM; i < n_collected; i += GROUP) doubtful[first_slot + i] = collected[i];
}
