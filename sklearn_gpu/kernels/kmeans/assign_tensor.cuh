// Labels each row with its nearest centre, in three kernels. The rows are the queries here.
//
// `rank_centres` finds each row's two least scores. `decide` accepts the first if the second is
// beyond the limit that it allows, and lists the other rows. `settle` screens those again, now
// that their limits are known, and re-scores the centres that pass.
//   SHORTLIST  centres that a listed row can keep. With more, it is compared with all of them.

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
    __forceinline__ void include(float score, int number) { include(as_float(as_int(score) & -RUN | number)); }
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
kernel void rank_centres(global const word_t* words, global const float* units, long n_rows,
                         global const word_t* centre_words, global const float* centre_units,
                         global const float* centre_norms, int n_centres, int n_words,
                         global const float* extremes, int n_parts, global float* leasts,
                         global float* seconds, global int* proposals) {
    const int n_panels = CEIL_DIV(n_rows, PANEL), n_tiles = CEIL_DIV(n_centres, TILE);
    const int part = blockIdx.x % n_parts, share = blockIdx.x / n_parts, n_shares = gridDim.x / n_parts;
    const int first_panel = (long)n_panels * share / n_shares, first_tile = n_tiles * part / n_parts;
    const Panels own = Panels{words, units}.range(first_panel, (long)n_panels * (share + 1) / n_shares, n_words);
    const Panels centres =
        Panels{centre_words, centre_units, centre_norms}.range(first_tile, n_tiles * (part + 1) / n_parts, n_words);
    const float weight = -2 * (1 + tilt_for(centre_norms, n_centres, extremes));

    Best best[2];
    float by_place[2][RUN];
    UNROLLED(half, 2) UNROLLED(place, RUN) by_place[half][place] = NO_SCORE;
    stream_scores(own, centres, n_words, weight, [&](int panel, int tile, Scores& scores) {
        UNROLLED(half, 2) {
            const float before = best[half].least;
            UNROLLED(run, OWN_COLUMNS / RUN) {
                float least = NO_SCORE;  // fmin skips the padding's NaN.
                UNROLLED(place, RUN) {
                    least = fmin(least, scores.at(half, run * RUN + place));
                    by_place[half][place] = fmin(by_place[half][place], scores.at(half, run * RUN + place));
                }
                best[half].include(least, run);
            }
            if (best[half].least < before) best[half].label = (first_tile + tile) * TILE;
        }
        if (tile < centres.count - 1) return;

        UNROLLED(half, 2) {
            Best across;
            UNROLLED(place, RUN) across.include(by_place[half][place], place), by_place[half][place] = NO_SCORE;
            best[half].label += OWN_COLUMN(best[half].number() * RUN + across.number());
            best[half].second = fmin(best[half].second, across.second);
        }
        // Of a row's four threads, the even ones take over the first row and the odd ones the second.
        const int half = ITEM % 2;
        Best kept = half ? best[1] : best[0];
        kept.merge(half ? best[0] : best[1], 1);
        kept.merge(kept, 2);
        const long row = (long)(first_panel + panel) * PANEL + OWN_QUERY(half), at = part * n_rows + row;
        if (ITEM % 4 < 2 && row < n_rows) leasts[at] = kept.least, seconds[at] = kept.second, proposals[at] = kept.label;
        best[0] = best[1] = Best();
    });
}

// Each group has a panel of its own, in which it gathers listed rows, and PANEL shortlists: four
// counts, and then the centres. Each of a row's four threads fills every fourth place.
kernel void settle(global const x_t* rows, global const word_t* words, global const float* units,
                   global const y_t* centres, global const word_t* centre_words,
                   global const float* centre_units, global const float* centre_norms, int n_centres,
                   int n_features, int n_words, global const float* limits, global const int* undecided,
                   global const int* n_undecided, global word_t* gathered_words,
                   global float* gathered_units, global int* all_shortlists, global int* labels,
                   global int* n_changed) {
    const auto shortlist = [&](int place) { return all_shortlists + (GROUP_ID * PANEL + place) * (4 + SHORTLIST); };
    const Panels gathered = Panels{gathered_words, gathered_units}.range(GROUP_ID, GROUP_ID + 1, n_words);
    const Panels all_centres = {centre_words, centre_units, centre_norms, CEIL_DIV(n_centres, TILE)};
    const long stop = share_stop(*n_undecided);
    int changed = 0;
    for (long first = share_start(*n_undecided); first < stop; first += PANEL) {
        const auto row_at = [&](int place) -> long { return undecided[min(first + place, stop - 1)]; };
        const long own_row = row_at(ITEM % PANEL);
        const uint4* pieces = (const uint4*)(words + own_row / PANEL * PANEL * n_words) + own_row % PANEL;
#pragma unroll 4
        for (int i = ITEM; i < n_words / 4 * PANEL; i += GROUP)
            ((uint4*)gathered.words)[i] = __ldg(pieces + i / PANEL * PANEL);
        if (ITEM < PANEL) gathered_units[GROUP_ID * PANEL + ITEM] = units[own_row];

        float own_limits[2];
        UNROLLED(half, 2) own_limits[half] = first + OWN_QUERY(half) < stop ? limits[row_at(OWN_QUERY(half))] : -INFINITY;
        int n_kept[2] = {0, 0};
        stream_scores(gathered, all_centres, n_words, -2, [&](int, int tile, Scores& scores) {
            UNROLLED(half, 2) {
                uint passed = 0;
                UNROLLED(i, OWN_COLUMNS) if (scores.at(half, i) <= own_limits[half]) passed |= 1u << i;
                for (; passed; passed &= passed - 1, n_kept[half]++)
                    if (n_kept[half] < SHORTLIST / 4)
                        shortlist(OWN_QUERY(half))[4 + 4 * n_kept[half] + ITEM % 4] = tile * TILE + OWN_COLUMN(__ffs(passed) - 1);
            }
        });
        UNROLLED(half, 2) shortlist(OWN_QUERY(half))[ITEM % 4] = n_kept[half];
        __syncthreads();

        for (int place = TEAM_ID; place < PANEL && first + place < stop; place += N_TEAMS) {
            const long row = row_at(place);
            global const int* kept = shortlist(place);
            const int4 counts = *(const int4*)kept;
            const bool overflowed = max(max(counts.x, counts.y), max(counts.z, counts.w)) > SHORTLIST / 4;
            const int ends[3] = {counts.x, counts.x + counts.y, counts.x + counts.y + counts.z};
            double least = INFINITY;
            int label = 0;
            for (int i = 0; i < (overflowed ? n_centres : ends[2] + counts.w); i++) {
                const int slot = i < ends[0]   ? 4 * i
                                 : i < ends[1] ? 4 * (i - ends[0]) + 1
                                 : i < ends[2] ? 4 * (i - ends[1]) + 2
                                               : 4 * (i - ends[2]) + 3;
                const int centre = overflowed ? i : kept[4 + slot];
                const double distance = team_squared_distance(rows + row * n_features, centres + (long)centre * n_features, n_features);
                if (distance < least || (distance == least && centre < label)) least = distance, label = centre;
            }
            if (LEADS_TEAM && labels[row] != label) labels[row] = label, changed++;
        }
    }
    count_changes(changed, n_changed);
}
