// Labels each row with its nearest centre, in three kernels. The rows are the queries here.
//
// `rank_centres` finds each row's two least scores. `decide` accepts the first if the second is
// beyond the limit that it allows, and lists the other rows. `settle` screens those again, now
// that their limits are known, and re-scores the centres that pass.
//   SHORTLIST  centres that a listed row can keep. With more, it is compared with all of them.

// A score carries its column in its last bits, so that the least score names its centre.
#define COLUMN_MASK (OWN_COLUMNS - 1)
#define NO_SCORE 0x1p127f

struct Best {
    float least = NO_SCORE, second = NO_SCORE;
    int label = 0;

    __forceinline__ void include(float score) {
        second = fmin(second, fmax(least, score));
        least = fmin(least, score);
    }
};

kernel void rank_centres(global const word_t* words, global const float* units, long n_rows,
                         global const word_t* centre_words, global const float* centre_units,
                         global const float* centre_norms, int n_centres, int n_words,
                         global float* leasts, global float* seconds, global int* proposals) {
    const long first_panel = share_start(CEIL_DIV(n_rows, PANEL));
    const int n_tiles = CEIL_DIV(n_centres, TILE);
    const auto row_at = [&](int panel, int place) { return (first_panel + panel) * PANEL + place; };
    float own_units[2];
    Best best[2];
    stream_products(
        share_stop(CEIL_DIV(n_rows, PANEL)) - first_panel, n_tiles, n_words, centre_words, centre_units,
        centre_norms, [&](int panel) { return pieces_of(words, n_words, row_at(panel, ITEM % PANEL)); },
        [&](int panel) {
            UNROLLED(half, 2) own_units[half] = units[row_at(panel, OWN_QUERY(half))], best[half] = Best();
        },
        [&](int panel, int tile, Products& products) {
            products.to_scores({-2 * own_units[0], -2 * own_units[1]});
            if ((tile + 1) * TILE > n_centres)  // fmax would skip the padding's NaN.
                UNROLLED(i, 2 * OWN_COLUMNS) products.dots[i] = fmin(products.dots[i], NO_SCORE);
            UNROLLED(half, 2) {
                const float before = best[half].least;
                UNROLLED(i, OWN_COLUMNS) best[half].include(as_float(as_int(products.at(half, i)) & ~COLUMN_MASK | i));
                if (best[half].least < before) best[half].label = tile * TILE;
            }
            if (tile < n_tiles - 1) return;

            UNROLLED(half, 2) {
                Best& own = best[half];
                own.label += OWN_COLUMN(as_int(own.least) & COLUMN_MASK);
                UNROLLED(round, 2) {
                    const float least = __shfl_xor_sync(ALL_LANES, own.least, 1 << round);
                    const int label = __shfl_xor_sync(ALL_LANES, own.label, 1 << round);
                    own.second = fmin(own.second, __shfl_xor_sync(ALL_LANES, own.second, 1 << round));
                    if (least < own.least) own.label = label;
                    own.include(least);
                }
                const long row = row_at(panel, OWN_QUERY(half));
                if (ITEM % 4 == 0 && row < n_rows)
                    leasts[row] = own.least, seconds[row] = own.second, proposals[row] = own.label;
            }
        });
}

// Each group has PANEL shortlists of its own, each four counts followed by the centres.
kernel void settle(global const x_t* rows, global const word_t* words, global const float* units,
                   global const y_t* centres, global const word_t* centre_words,
                   global const float* centre_units, global const float* centre_norms, int n_centres,
                   int n_features, int n_words, global const float* limits, global const int* undecided,
                   global const int* n_undecided, global int* all_shortlists, global int* labels,
                   global int* n_changed) {
    const auto shortlist = [&](int place) { return all_shortlists + (GROUP_ID * PANEL + place) * (4 + SHORTLIST); };
    const long stop = share_stop(*n_undecided);
    int changed = 0;
    for (long first = share_start(*n_undecided); first < stop; first += PANEL) {
        const auto row_at = [&](int place) -> long { return undecided[min(first + place, stop - 1)]; };
        float factors[2], own_limits[2];
        UNROLLED(half, 2) {
            factors[half] = -2 * units[row_at(OWN_QUERY(half))];
            own_limits[half] = first + OWN_QUERY(half) < stop ? limits[row_at(OWN_QUERY(half))] : -INFINITY;
        }
        // Each of a row's four threads fills its own quarter of the shortlist.
        int n_kept[2] = {0, 0};
        stream_products(
            1, CEIL_DIV(n_centres, TILE), n_words, centre_words, centre_units, centre_norms,
            [&](int) { return pieces_of(words, n_words, row_at(ITEM % PANEL)); }, [](int) {},
            [&](int, int tile, Products& products) {
                products.to_scores(factors);
                UNROLLED(half, 2) {
                    uint passed = 0;
                    UNROLLED(i, OWN_COLUMNS) passed |= (uint)(products.at(half, i) <= own_limits[half]) << i;
                    for (; passed; passed &= passed - 1, n_kept[half]++)
                        if (n_kept[half] < SHORTLIST / 4)
                            shortlist(OWN_QUERY(half))[4 + 4 * n_kept[half] + ITEM % 4] =
                                tile * TILE + OWN_COLUMN(__ffs(passed) - 1);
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
            if (LEADS_TEAM) changed += relabel(labels + row, label);
        }
    }
    count_changes(changed, n_changed);
}
