// The last kernel of the tensor-core assignment. It screens the undecided rows again, now that
// their limits are known. The centres that pass get rough distances and, in a near-tie, float64.
//   SHORTLIST  centres that a row can keep. With more, it is compared with all of them.
//   BATCH_WORDS  room for each row's part of a Batch, where shared memory has none
//   SPARES_FLOAT64  whether it is so slow that any chance to avoid it pays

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

// A row's candidates. If they overflowed their room, all centres are.
struct Shortlist {
    Batch& batch;
    int *far, place, n_centres;

    __forceinline__ int count(int quarter) const { return batch.counts[place][quarter]; }
    __forceinline__ int longest() const {
        return max(max(count(0), count(1)), max(count(2), count(3)));
    }
    __forceinline__ bool overflowed() const { return longest() > SHORTLIST / 4; }
    __forceinline__ int entry(int quarter, int i) const {
        return batch.entry(far, place, quarter, i);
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
    const bool overflowed = list.overflowed();
    const int n_steps = overflowed ? CEIL_DIV(list.n_centres, 4) : list.longest();
    for (int step = 0; step < n_steps; step++) {
        int listed[4];
        const Run* values[4];
        float sums[4] = {};
        UNROLLED(i, 4) {
            if (overflowed)
                listed[i] = 4 * step + i < list.n_centres ? 4 * step + i : -1;
            else
                listed[i] = step < list.count(i) ? list.entry(i, step) : -1;
        }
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
    const bool overflowed = list.overflowed();
    const int n_listed =
        overflowed ? list.n_centres : list.count(0) + list.count(1) + list.count(2) + list.count(3);
    for (int i = 0, quarter = 0, skipped = 0; i < n_listed; i++) {
        while (!overflowed && i - skipped == list.count(quarter)) skipped += list.count(quarter++);
        const long centre = overflowed ? i : list.entry(quarter, i - skipped);
        found.consider(team_key_from(direction, row, centres + centre * n_features, n_features),
                       centre);
    }
    return found.label;
}

ALWAYS_INLINE int nearest_listed(Shortlist list, const x_t* row, const y_t* centres,
                                 int n_features) {
    // Lists mostly overflow with ties, which rough distances can't decide either.
    const bool pays = SPARES_FLOAT64 || !list.overflowed();
    if (pays && !DIRECTIONS && sizeof(x_t) == 4 && sizeof(y_t) == 4) {
        const bool is_aligned = ((ulong)row | (ulong)centres | 4 * n_features) % 16 == 0;
        const auto rough = is_aligned ? roughly_nearest<float4>(list, row, centres, n_features / 4)
                                      : roughly_nearest<float>(list, row, centres, n_features);
        if (rough.second > limit_beside(rough.least, n_features)) return rough.label;
    }
    return nearest_in_float64(list, row, centres, n_features);
}

kernel void rescore_centres(global const x_t* rows, global const word_t* words,
                            global const float* units, global const y_t* centres,
                            global const word_t* centre_words, global const float* centre_units,
                            global const float* centre_norms, int n_centres, int n_features,
                            int n_words, global const float* limits, global const float* stretches,
                            int is_narrow, global const int* doubtful, global const int* undecided,
                            global const int* n_undecided, global word_t* gathered_words,
                            global float* gathered_units, global int* shortlists, int is_gathered,
                            global const int* origins, global int* labels, global int* n_changed) {
    global int* far = shortlists + GROUP_ID * PANEL * (SHORTLIST + BATCH_WORDS);
#ifdef HAS_SPARE_SHARED
    local Batch batch;
#else
    Batch& batch = *(Batch*)(far + PANEL * SHORTLIST);
#endif
    const Panels gathered =
        Panels{gathered_words, gathered_units}.range(GROUP_ID, GROUP_ID + 1, n_words);
    const Panels all_centres = {centre_words, centre_units, centre_norms,
                                CEIL_DIV(n_centres, TILE)};
    const long stop = share_stop(*n_undecided);
    const auto given = [&](long row) {
        return rows + (is_gathered ? origins[row] : row) * n_features;
    };
    int changed = 0;
    Ring ring;
    for (long first = share_start(*n_undecided); first < stop; first += PANEL) {
        const int record = undecided[min(first + ITEM % PANEL, stop - 1)];
        const int own_row = is_narrow ? doubtful[record] : record, label = labels[own_row];
        const float unit = units[own_row] * stretches[record], limit = limits[record];
        prefetch_start(given(own_row), n_features);
        gather(words, own_row, n_words, (word_t*)gathered.words);
        __syncthreads();  // All are done with the batch before.
        if (ITEM < PANEL) {
            gathered_units[GROUP_ID * PANEL + ITEM] = unit;
            batch.rows[ITEM] = own_row;
            batch.labels[ITEM] = label;
            batch.limits[ITEM] = first + ITEM < stop ? limit : -INFINITY;
        }
        shortlist_centres(batch, far, gathered, all_centres, n_words, ring);
        __syncthreads();

        for (int place = TEAM_ID; place < PANEL && first + place < stop; place += N_TEAMS) {
            const long row = batch.rows[place];
            const int nearest =
                nearest_listed({batch, far, place, n_centres}, given(row), centres, n_features);
            if (LEADS_TEAM && nearest != batch.labels[place]) {
                labels[row] = nearest;
                changed++;
            }
        }
    }
    count_changes(changed, n_changed);
}
