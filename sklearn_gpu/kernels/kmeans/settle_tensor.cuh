// The last kernel of the tensor-core assignment. It screens the undecided rows again, now that
// their limits are known, and re-scores the centres that pass.
//   SHORTLIST  centres that a row can keep. With more, it is compared with all of them.

// Each group has a panel of its own, in which it gathers listed rows, and PANEL shortlists: four
// counts, and then the centres. Each of a row's four threads fills every fourth place.
kernel void settle(global const x_t* rows, global const word_t* words, global const float* units,
                   global const y_t* centres, global const word_t* centre_words,
                   global const float* centre_units, global const float* centre_norms,
                   int n_centres, int n_features, int n_words, global const float* limits,
                   global const int* undecided, global const int* n_undecided,
                   global word_t* gathered_words, global float* gathered_units,
                   global int* all_shortlists, global int* labels, global int* n_changed) {
    const auto shortlist = [&](int place) {
        return all_shortlists + (GROUP_ID * PANEL + place) * (4 + SHORTLIST);
    };
    const Panels gathered =
        Panels{gathered_words, gathered_units}.range(GROUP_ID, GROUP_ID + 1, n_words);
    const Panels all_centres = {centre_words, centre_units, centre_norms,
                                CEIL_DIV(n_centres, TILE)};
    const long stop = share_stop(*n_undecided);
    int changed = 0;
    for (long first = share_start(*n_undecided); first < stop; first += PANEL) {
        const auto row_at = [&](int place) -> long {
            return undecided[min(first + place, stop - 1)];
        };
        const long own_row = row_at(ITEM % PANEL);
        const uint4* pieces =
            (const uint4*)(words + own_row / PANEL * PANEL * n_words) + own_row % PANEL;
#pragma unroll 4
        for (int i = ITEM; i < n_words / 4 * PANEL; i += GROUP)
            ((uint4*)gathered.words)[i] = __ldg(pieces + i / PANEL * PANEL);
        if (ITEM < PANEL) gathered_units[GROUP_ID * PANEL + ITEM] = units[own_row];

        float own_limits[2];
        UNROLLED(half, 2)
            own_limits[half] =
                first + OWN_QUERY(half) < stop ? limits[row_at(OWN_QUERY(half))] : -INFINITY;
        int n_kept[2] = {0, 0};
        stream_scores(gathered, all_centres, n_words, -2, [&](int, int tile, Scores& scores) {
            UNROLLED(half, 2) {
                uint passed = 0;
                UNROLLED(i, OWN_COLUMNS)
                    if (scores.at(half, i) <= own_limits[half]) passed |= 1u << i;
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
            const bool overflowed =
                max(max(counts.x, counts.y), max(counts.z, counts.w)) > SHORTLIST / 4;
            const int ends[3] = {counts.x, counts.x + counts.y, counts.x + counts.y + counts.z};
            double least = INFINITY;
            int label = 0;
            for (int i = 0; i < (overflowed ? n_centres : ends[2] + counts.w); i++) {
                const int slot = i < ends[0]   ? 4 * i
                                 : i < ends[1] ? 4 * (i - ends[0]) + 1
                                 : i < ends[2] ? 4 * (i - ends[1]) + 2
                                               : 4 * (i - ends[2]) + 3;
                const int centre = overflowed ? i : kept[4 + slot];
                const double distance = team_squared_distance(
                    rows + row * n_features, centres + (long)centre * n_features, n_features);
                if (distance < least || (distance == least && centre < label)) {
                    least = distance;
                    label = centre;
                }
            }
            if (LEADS_TEAM && labels[row] != label) {
                labels[row] = label;
                changed++;
            }
        }
    }
    count_changes(changed, n_changed);
}
