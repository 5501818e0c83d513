// A GPU's visit to a tile, whose sums are in local memory.
//
// Lists are added side by side, since the bound holds for any order. Candidates are measured side
// by side too, and the first item keeps those that precede the limit.

#define QUERIES_AT_ONCE 1
#define LIST_ITEMS 32  // They share a list, and the other items take the next lists.

typedef struct {
    double keys[GROUP];
    long work;
    float sums[TILE];
    int n_added, n_passing, n_candidates;
    ushort candidates[TILE];
} Scratch;

ALWAYS_INLINE void clear_scratch(local Scratch* scratch) {
    for (int i = ITEM; i < TILE; i += GROUP) scratch->sums[i] = NO_TERMS;
}

ALWAYS_INLINE void add_to(local float* sum, float term) {
#ifdef __CUDACC__
    atomicAdd(sum, term);
#else
    int seen = NO_TERMS_BITS, expected;
    do {
        expected = seen;
        seen = atomic_cmpxchg((local int*)sum, expected, as_int(as_float(expected) + term));
    } while (seen != expected);
#endif
}

ALWAYS_INLINE void add_lists(const Visit* visit, const Segment* y, local Scratch* scratch) {
    const int n_listed = visit->query->n_listed;
    for (int i = ITEM; i < n_listed; i += GROUP)
        visit->terms[i].from = visit->start ? visit->terms[i].to : visit->terms[i].first;
    sync_group();
    for (int i = ITEM / LIST_ITEMS; i < n_listed; i += GROUP / LIST_ITEMS) {
        global Term* term = visit->terms + i;
        const int from = term->from, stop = term->stop;
        const float code = term->code;
        long at = (long)from + ITEM % LIST_ITEMS;
        for (; at < stop; at += LIST_ITEMS) {
            const int row = y->listed_rows[at];
            const float shared = SHARED(code, y->listed_codes[at]);
            if (row >= visit->stop) break;
            add_to(scratch->sums + (row - visit->start), shared);
        }
        // One item has stopped at the first entry beyond the tile.
        if (at == from || (at <= stop && y->listed_rows[at - 1] < visit->stop)) {
            term->to = at;
            atomic_add(&scratch->n_added, (int)(at - from) + 1);
        }
    }
    sync_group();
}

// Lists the rows that pass whatever the columns add, and clears the sums of the others.
ALWAYS_INLINE void screen_heads(const Visit* visit, const Segment* y, float least,
                                local Scratch* scratch) {
    const float head_norm = visit->query->head_norm;
    for (int i = ITEM; i < visit->stop - visit->start; i += GROUP) {
        const int row = visit->start + i;
        if (scratch->sums[i] + SHARED(head_norm, y->head_norms[row]) + y->offsets[row] < least)
            scratch->sums[i] = NO_TERMS;
        else
            scratch->candidates[atomic_inc(&scratch->n_passing)] = i;
    }
    sync_group();
}

ALWAYS_INLINE bool passes(const Visit* visit, const Segment* y, int row, float sum, float least) {
    global const float* columns = y->columns + place_in_columns(row, 0, y->n_columns);
    bool shares = as_int(sum) != NO_TERMS_BITS;
    for (int i = visit->x.n - visit->query->n_dense; i < visit->x.n; i++) {
        const float code = columns[(long)visit->terms[i].first * PANEL];
        sum += SHARED(visit->terms[i].code, code);
        shares |= code != 0;
    }
    return !(sum + y->offsets[row] < least) && shares != visit->is_apart;
}

// Shortens that list to the rows that need measuring, and clears the other sums.
ALWAYS_INLINE void screen_columns(const Visit* visit, const Segment* y, float least,
                                  local Scratch* scratch) {
    const int n_passing = scratch->n_passing;
    for (int first = 0; first < n_passing; first += GROUP) {
        const int i = first + ITEM < n_passing ? scratch->candidates[first + ITEM] : -1;
        sync_group();
        if (i < 0) continue;
        const int row = visit->start + i;
        if (passes(visit, y, row, scratch->sums[i], least) && is_candidate(visit, y, row))
            scratch->candidates[atomic_inc(&scratch->n_candidates)] = i;
        scratch->sums[i] = NO_TERMS;
    }
    sync_group();
}

// Returns the work that it took, and leaves the scratch clear.
ALWAYS_INLINE long visit_tile(const Visit* visit, const Segment* y, const Matches* matches,
                              local Scratch* scratch) {
    const int n_rows = visit->stop - visit->start;
    if (ITEM == 0) {
        scratch->n_added = scratch->n_passing = scratch->n_candidates = 0;
        scratch->work = 0;
    }
    add_lists(visit, y, scratch);
    const float least = least_score(visit->query, visit->heap_keys[0]);
    screen_heads(visit, y, least, scratch);
    screen_columns(visit, y, least, scratch);
    const int n_candidates = scratch->n_candidates;
    for (int first = 0; first < n_candidates; first += GROUP) {
        const int n = min(n_candidates - first, GROUP);
        if (ITEM < n)
            scratch->keys[ITEM] =
                key_to(visit, y, visit->start + scratch->candidates[first + ITEM]);
        sync_group();
        for (int i = 0; ITEM == 0 && i < n; i++) {
            const int row = visit->start + scratch->candidates[first + i];
            scratch->work += offer(visit, y, matches, row, scratch->keys[i]);
        }
        sync_group();
    }
    return scratch->n_added + scratch->work + SCANNING_WORK(n_rows, visit->query->n_dense);
}
