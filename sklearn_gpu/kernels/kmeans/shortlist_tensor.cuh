// Screens the undecided rows again, now that their limits are known. The centres that pass get
// rough distances and, in a near-tie, float64.
//   SHORTLIST  centres that a row can keep. With more, it is compared with all the rivals.
//   BATCH_WORDS  room for each row's part of a Batch, where shared memory has none

#define NEAR_ENTRIES 2

// A panel of undecided rows. Each of a row's four threads keeps a quarter of its shortlist: the
// first entries here, where re-scoring needn't wait for them, and the others `far` away.
struct Batch {
    int rows[PANEL], labels[PANEL], counts[PANEL][4], near[PANEL][4][NEAR_ENTRIES];
    float limits[PANEL];

    __forceinline__ int& entry(int* far, int place, int quarter, int i) {
        return i < NEAR_ENTRIES ? near[place][quarter][i]
                                : far[place * SHORTLIST + 4 * i + quarter];
    }
    __forceinline__ bool overflowed(int place) const {
        const int* own = counts[place];
        return max(max(own[0], own[1]), max(own[2], own[3])) > SHORTLIST / 4;
    }
};

static_assert(sizeof(Batch) <= 4 * BATCH_WORDS * PANEL);

// Copies a packed row to the group's own panel. Two threads take each.
ALWAYS_INLINE void gather(const word_t* words, long row, int n_words, word_t* panel) {
    const uint4* pieces = (const uint4*)(words + row / PANEL * PANEL * n_words) + row % PANEL;
#pragma unroll 8
    for (int i = ITEM; i < n_words / 4 * PANEL; i += GROUP)
        ((uint4*)panel)[i] = __ldg(pieces + i / PANEL * PANEL);
}

ALWAYS_INLINE void prefetch_start(const x_t* row, int n_features) {
    const int per_line = 128 / sizeof(x_t);
    for (int j = ITEM / PANEL * per_line; j < min(n_features, 8 * per_line);
         j += GROUP / PANEL * per_line)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(row + j));
}

ALWAYS_INLINE void shortlist_centres(Batch& batch, int* far, Panels gathered, Panels centres,
                                     int n_words, Ring& ring) {
    int n_kept[2] = {0, 0};
    stream_scores(
        gathered, centres, n_words, -2,
        [&](int, int tile, Scores& scores) {
            UNROLLED(half, 2) {
                const float limit = batch.limits[OWN_QUERY(half)];
                uint passed = 0;
                UNROLLED(i, OWN_COLUMNS)
                    if (scores.at(half, i) <= limit) passed |= 1u << i;
                for (; passed; passed &= passed - 1, n_kept[half]++)
                    if (n_kept[half] < SHORTLIST / 4)
                        batch.entry(far, OWN_QUERY(half), ITEM % 4, n_kept[half]) =
                            tile * TILE + OWN_COLUMN(__ffs(passed) - 1);
            }
        },
        &ring);
    UNROLLED(half, 2) batch.counts[OWN_QUERY(half)][ITEM % 4] = n_kept[half];
}

// The centres that are screened. Packed centre i is row numbers[i] of `values`, or else row i.
struct Rivals {
    Panels packed;
    int count;
    const y_t* values;
    const int* numbers = nullptr;
};

// A row's candidates: those that the screen has listed or, if `first` isn't negative, a run of the
// rivals from there on.
struct Shortlist {
    Batch& batch;
    int *far, place;
    const int* numbers;
    int first = -1, length = 0;

    __forceinline__ int count(int quarter) const {
        return first < 0 ? batch.counts[place][quarter] : (length + 3 - quarter) / 4;
    }
    __forceinline__ int longest() const {
        return max(max(count(0), count(1)), max(count(2), count(3)));
    }
    __forceinline__ int size() const { return count(0) + count(1) + count(2) + count(3); }
    __forceinline__ int entry(int quarter, int i) const {
        const int rival = first < 0 ? batch.entry(far, place, quarter, i) : first + 4 * i + quarter;
        return numbers ? numbers[rival] : rival;
    }
};

template <class real>
struct Nearest {
    real least = INFINITY, second = INFINITY;
    int label = 0;

    __forceinline__ void consider(real distance, int centre) {
        second = fmin(second, fmax(least, distance));
        if (distance < least || (distance == least && centre < label)) label = centre;
        least = fmin(least, distance);
    }
};

ALWAYS_INLINE float add_squared_gap(float sum, float x, float y) { return fma(x - y, x - y, sum); }
ALWAYS_INLINE float add_squared_gap(float sum, float4 x, float4 y) {
    sum = add_squared_gap(add_squared_gap(sum, x.x, y.x), x.y, y.y);
    return add_squared_gap(add_squared_gap(sum, x.z, y.z), x.w, y.w);
}

// `Run` is float, or float4 where rows are aligned for it: the cache answers a team's 128 bytes as
// soon as its 32. A step takes a centre from each quarter, so that their loads are in flight
// together.
template <class Run>
ALWAYS_INLINE Nearest<float> roughly_nearest(Shortlist list, const void* row, const void* centres,
                                             int n_runs) {
    Nearest<float> found;
    const int n_steps = list.longest();
    for (int step = 0; step < n_steps; step++) {
        int listed[4];
        const Run* values[4];
        float sums[4] = {};
        UNROLLED(i, 4) listed[i] = step < list.count(i) ? list.entry(i, step) : -1;
        const int any = max(max(listed[0], listed[1]), max(listed[2], listed[3]));
        UNROLLED(i, 4)
            values[i] = (const Run*)centres + (long)(listed[i] < 0 ? any : listed[i]) * n_runs;
#pragma unroll 2
        for (int j = ITEM % TEAM; j < n_runs; j += TEAM) {
            const Run x = __ldg((const Run*)row + j);
            UNROLLED(i, 4) sums[i] = add_squared_gap(sums[i], x, __ldg(values[i] + j));
        }
        for (int gap = 1; gap < TEAM; gap *= 2)
            UNROLLED(i, 4) sums[i] += __shfl_xor_sync(TEAM_LANES, sums[i], gap);
        UNROLLED(i, 4)
            if (listed[i] >= 0) found.consider(sums[i], listed[i]);
    }
    return found;
}

ALWAYS_INLINE int nearest_in_float64(Shortlist list, const x_t* row, const y_t* centres,
                                     int n_features) {
    const Direction direction = team_direction_of_x(row, n_features);
    if (!direction.exists) return 0;  // All centres tie.
    Nearest<double> found;
    const int n_listed = list.size();
    for (int i = 0, quarter = 0, skipped = 0; i < n_listed; i++) {
        while (i - skipped == list.count(quarter)) skipped += list.count(quarter++);
        const long centre = list.entry(quarter, i - skipped);
        found.consider(team_key_from(direction, row, centres + centre * n_features, n_features),
                       centre);
    }
    return found.label;
}

ALWAYS_INLINE int nearest_listed(Shortlist list, const x_t* row, const y_t* centres,
                                 int n_features) {
    if (!DIRECTIONS && sizeof(x_t) == 4 && sizeof(y_t) == 4) {
        const bool is_aligned = ((ulong)row | (ulong)centres | 4 * n_features) % 16 == 0;
        const auto rough = is_aligned ? roughly_nearest<float4>(list, row, centres, n_features / 4)
                                      : roughly_nearest<float>(list, row, centres, n_features);
        if (rough.second > limit_beside(rough.least, n_features)) return rough.label;
    }
    return nearest_in_float64(list, row, centres, n_features);
}

// One team would take long over all the rivals of a row whose list has overflowed. So each searches
// a share of them, and leaves its nearest where that list was.
struct Share {
    double key;
    int label;
};

static_assert(N_TEAMS * sizeof(Share) <= 4 * SHORTLIST);

ALWAYS_INLINE Share* shares_of(int* far, int place) { return (Share*)(far + place * SHORTLIST); }

ALWAYS_INLINE void search_share(Batch& batch, int* far, int place, const x_t* row, Rivals rivals,
                                int n_features) {
    const int step = CEIL_DIV(rivals.count, N_TEAMS), first = min(TEAM_ID * step, rivals.count - 1);
    const Shortlist list = {batch,          far,   place,
                            rivals.numbers, first, min(step, rivals.count - first)};
    const long label = nearest_listed(list, row, rivals.values, n_features);
    const double key = team_pair_key(row, rivals.values + label * n_features, n_features);
    if (LEADS_TEAM) shares_of(far, place)[TEAM_ID] = {key, (int)label};
}

ALWAYS_INLINE int nearest_of_shares(int* far, int place) {
    Nearest<double> found;
    for (int team = 0; team < N_TEAMS; team++)
        found.consider(shares_of(far, place)[team].key, shares_of(far, place)[team].label);
    return found.label;
}

// A group's own memory: a panel of rows, and what its shortlists need beyond shared memory.
struct Scratch {
    word_t* words;
    float* units;
    int* far;

    static __forceinline__ Scratch of_group(word_t* words, float* units, int* lists, int n_words) {
        return {words + GROUP_ID * PANEL * n_words, units + GROUP_ID * PANEL,
                lists + GROUP_ID * PANEL * (SHORTLIST + BATCH_WORDS)};
    }
};

// A packed row that is undecided, its label so far, and its Retry applied to its unit.
struct Undecided {
    int row, label;
    float unit, limit;
};

// Labels the rows undecided(i), for i from start to stop. given(row) points to a row's values.
// For each whose label changes, one thread calls relabel(row, label). Returns the pairs that this
// thread's team measured, if it leads one.
template <class UndecidedAt, class Given, class Relabel>
ALWAYS_INLINE long rescore(long start, long stop, const word_t* words, int n_features, int n_words,
                           Rivals rivals, Scratch scratch, Ring& ring, UndecidedAt undecided,
                           Given given, Relabel relabel) {
#ifdef HAS_SPARE_SHARED
    __shared__ Batch batch;
#else
    Batch& batch = *(Batch*)(scratch.far + PANEL * SHORTLIST);
#endif
    const Panels gathered = {scratch.words, scratch.units, nullptr, 1};
    long n_measured = 0;
    for (long first = start; first < stop; first += PANEL) {
        const Undecided own = undecided(min(first + ITEM % PANEL, stop - 1));
        prefetch_start(given(own.row), n_features);
        gather(words, own.row, n_words, scratch.words);
        __syncthreads();  // All are done with the batch before.
        if (ITEM < PANEL) {
            scratch.units[ITEM] = own.unit;
            batch.rows[ITEM] = own.row;
            batch.labels[ITEM] = own.label;
            batch.limits[ITEM] = first + ITEM < stop ? own.limit : -INFINITY;
        }
        shortlist_centres(batch, scratch.far, gathered, rivals.packed, n_words, ring);
        __syncthreads();

        const int n_rows = min(stop - first, (long)PANEL);
        const auto conclude = [&](int place, int nearest, int n_candidates) {
            if (!LEADS_TEAM) return;
            n_measured += n_candidates;
            if (nearest != batch.labels[place]) relabel(batch.rows[place], nearest);
        };
        bool has_overflowed = false;
        for (int place = TEAM_ID; place < n_rows; place += N_TEAMS) {
            const Shortlist list = {batch, scratch.far, place, rivals.numbers};
            if (batch.overflowed(place))
                has_overflowed = true;
            else
                conclude(place,
                         nearest_listed(list, given(batch.rows[place]), rivals.values, n_features),
                         list.size());
        }
        if (!__syncthreads_or(has_overflowed)) continue;

        for (int place = 0; place < n_rows; place++)
            if (batch.overflowed(place))
                search_share(batch, scratch.far, place, given(batch.rows[place]), rivals,
                             n_features);
        __syncthreads();
        for (int place = TEAM_ID; place < n_rows; place += N_TEAMS)
            if (batch.overflowed(place))
                conclude(place, nearest_of_shares(scratch.far, place), rivals.count);
    }
    return n_measured;
}

ALWAYS_INLINE void count_measured(long own, global long* n_measured) {
    for (int gap = TEAM; gap < 32; gap *= 2) own += __shfl_xor_sync(ALL_LANES, own, gap);
    if (ITEM % 32 == 0 && own) atom_add(n_measured, own);
}
