// A GPU's visit to a tile, whose sums are in local memory.
//
// A list names no row twice, so its entries are added side by side without atomics. Candidates are
// measured side by side too, and the first item keeps those that precede the limit.

#define QUERIES_AT_ONCE 1

typedef struct {
    double keys[GROUP];
    long work;
    float sums[TILE];
    int n_candidates;
    ushort candidates[TILE];
} Scratch;

ALWAYS_INLINE void clear_scratch(local Scratch* scratch) {
    for (int i = ITEM; i < TILE; i += GROUP) scratch->sums[i] = NO_TERMS;
}

ALWAYS_INLINE long add_lists(const Visit* visit, const Segment* y, local float* sums) {
    const int n_listed = visit->query->n_listed;
    for (int i = ITEM; i < n_listed; i += GROUP) {
        global Term* term = visit->terms + i;
        const int from = visit->start ? term->to : term->first;
        const int most = min(term->stop - from, visit->stop - visit->start);
        term->from = from;
        term->to = from + count_below(y->listed_rows + from, most, visit->stop);
    }
    sync_group();
    long work = n_listed;
    for (int i = 0; i < n_listed; i++) {
        const Term term = visit->terms[i];
        for (int at = term.from + ITEM; at < term.to; at += GROUP)
            sums[y->listed_rows[at] - visit->start] += SHARED(term.code, y->listed_codes[at]);
        work += term.to - term.from;
        sync_group();
    }
    return work;
}

ALWAYS_INLINE bool passes(const Visit* visit, const Segment* y, int row, float sum, float head_norm,
                          float least) {
    const float offset = y->offsets[row];
    if (sum + SHARED(head_norm, y->head_norms[row]) + offset < least) return false;
    bool shares = as_int(sum) != NO_TERMS_BITS;
    for (int i = visit->x.n - visit->query->n_dense; i < visit->x.n; i++) {
        const float code = y->columns[place_in_columns(row, visit->terms[i].first, y->n_columns)];
        sum += SHARED(visit->terms[i].code, code);
        shares |= code != 0;
    }
    return !(sum + offset < least) && shares != visit->is_apart;
}

// Returns the work that it took, and leaves the scratch clear.
ALWAYS_INLINE long visit_tile(const Visit* visit, const Segment* y, const Matches* matches,
                              local Scratch* scratch) {
    const int n_rows = visit->stop - visit->start;
    if (ITEM == 0) scratch->n_candidates = 0, scratch->work = 0;
    const long adding = add_lists(visit, y, scratch->sums);
    const float least = least_score(visit->query, visit->heap_keys[0]);
    const float head_norm = visit->query->head_norm;
    for (int i = ITEM; i < n_rows; i += GROUP) {
        const int row = visit->start + i;
        if (passes(visit, y, row, scratch->sums[i], head_norm, least) &&
            is_candidate(visit, y, row))
            scratch->candidates[atomic_inc(&scratch->n_candidates)] = i;
        scratch->sums[i] = NO_TERMS;
    }
    sync_group();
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
    return adding + scratch->work + SCANNING_WORK(n_rows, visit->query->n_dense);
}
