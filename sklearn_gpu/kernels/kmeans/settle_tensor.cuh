// The last kernel of the tensor-core assignment. It screens the undecided rows again, now that
// their limits are known, and re-scores the centres that pass.
//   SHORTLIST  centres that a row can keep. With more, it is compared with all of them.

// Each of a row's four threads fills a quarter, so none needs an atomic.
struct __align__(16) Shortlist {
    int counts[4];
    int centres[4][SHORTLIST / 4];
};

// Copies one packed row per ITEM % PANEL to a panel.
ALWAYS_INLINE void gather(const word_t* words, int n_words, long row, word_t* panel) {
    const uint4* pieces = (const uint4*)(words + row / PANEL * PANEL * n_words) + row % PANEL;
#pragma unroll 4
    for (int i = ITEM; i < n_words / 4 * PANEL; i += GROUP)
        ((uint4*)panel)[i] = __ldg(pieces + i / PANEL * PANEL);
}

ALWAYS_INLINE void fill_shortlists(Panels rows, Panels centres, int n_words,
                                   const float (&limits)[2], Shortlist* lists) {
    int n_kept[2] = {0, 0};
    stream_scores(rows, centres, n_words, -2, [&](int, int tile, Scores& scores) {
        UNROLLED(half, 2) {
            int* kept = lists[OWN_QUERY(half)].centres[ITEM % 4];
            uint passed = 0;
            UNROLLED(i, OWN_COLUMNS)
                if (scores.at(half, i) <= limits[half]) passed |= 1u << i;
            for (; passed; passed &= passed - 1, n_kept[half]++)
                if (n_kept[half] < SHORTLIST / 4)
                    kept[n_kept[half]] = tile * TILE + OWN_COLUMN(__ffs(passed) - 1);
        }
    });
    UNROLLED(half, 2) lists[OWN_QUERY(half)].counts[ITEM % 4] = n_kept[half];
    __syncthreads();
}

// A team's nearest centre among those listed. One flat loop keeps a warp's teams in step.
ALWAYS_INLINE int nearest_listed(const Shortlist& list, const x_t* row, const y_t* centres,
                                 int n_centres, int n_features) {
    const int4 counts = *(const int4*)list.counts;
    const bool overflowed = max(max(counts.x, counts.y), max(counts.z, counts.w)) > SHORTLIST / 4;
    const int starts[4] = {0, counts.x, counts.x + counts.y, counts.x + counts.y + counts.z};
    double least = INFINITY;
    int label = 0;
    for (int i = 0; i < (overflowed ? n_centres : starts[3] + counts.w); i++) {
        int quarter = 0, place = i;
        UNROLLED(later, 4)
            if (i >= starts[later]) {
                quarter = later;
                place = i - starts[later];
            }
        const int centre = overflowed ? i : list.centres[quarter][place];
        const double distance =
            team_squared_distance(row, centres + (long)centre * n_features, n_features);
        if (distance < least || (distance == least && centre < label)) {
            least = distance;
            label = centre;
        }
    }
    return label;
}

// Each group has a panel of `gathered_words` and `gathered_units`, and PANEL shortlists.
kernel void settle(global const x_t* rows, global const word_t* words, global const float* units,
                   global const y_t* centres, global const word_t* centre_words,
                   global const float* centre_units, global const float* centre_norms,
                   int n_centres, int n_features, int n_words, global const float* limits,
                   global const int* undecided, global const int* n_undecided,
                   global word_t* gathered_words, global float* gathered_units,
                   global int* all_shortlists, global int* labels, global int* n_changed) {
    Shortlist* lists = (Shortlist*)all_shortlists + GROUP_ID * PANEL;
    word_t* own_words = gathered_words + GROUP_ID * PANEL * n_words;
    float* own_units = gathered_units + GROUP_ID * PANEL;
    const Panels all_centres = {centre_words, centre_units, centre_norms,
                                CEIL_DIV(n_centres, TILE)};
    const long stop = share_stop(*n_undecided);
    int changed = 0;
    for (long first = share_start(*n_undecided); first < stop; first += PANEL) {
        const auto row_at = [&](int place) -> long {
            return undecided[min(first + place, stop - 1)];
        };
        gather(words, n_words, row_at(ITEM % PANEL), own_words);
        if (ITEM < PANEL) own_units[ITEM] = units[row_at(ITEM)];

        float own_limits[2];
        UNROLLED(half, 2)
            own_limits[half] =
                first + OWN_QUERY(half) < stop ? limits[row_at(OWN_QUERY(half))] : -INFINITY;
        fill_shortlists({own_words, own_units, nullptr, 1}, all_centres, n_words, own_limits,
                        lists);

        for (int place = TEAM_ID; place < PANEL && first + place < stop; place += N_TEAMS) {
            const long row = row_at(place);
            const int label = nearest_listed(lists[place], rows + row * n_features, centres,
                                             n_centres, n_features);
            if (LEADS_TEAM && labels[row] != label) {
                labels[row] = label;
                changed++;
            }
        }
    }
    count_changes(changed, n_changed);
}
