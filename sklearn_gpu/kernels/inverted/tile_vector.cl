// A CPU's visit to a tile. Its sums stay in the first cache, and are scanned a panel at a time.

#define QUERIES_AT_ONCE 32  // They take turns at a tile, while its lists are in the cache.

typedef struct {
    float16 sums[TILE / PANEL];
} Scratch;

ALWAYS_INLINE void clear_scratch(local Scratch* scratch) {
    for (int panel = 0; panel < TILE / PANEL; panel++) scratch->sums[panel] = NO_TERMS;
}

ALWAYS_INLINE long add_lists(const Visit* visit, const Segment* y, local float* sums) {
    global const int* rows = y->listed_rows;
    global const float* codes = y->listed_codes;
    const int start = visit->start, stop = visit->stop, n_listed = visit->query->n_listed;
    long work = n_listed;
    for (int i = 0; i < n_listed; i++) {
        const Term term = visit->terms[i];
        const int from = start ? term.to : term.first;
        long at = from;
        for (; at + 4 <= term.stop && rows[at + 3] < stop; at += 4)
            UNROLLED(j, 4) sums[rows[at + j] - start] += SHARED(term.code, codes[at + j]);
        for (; at < term.stop && rows[at] < stop; at++)
            sums[rows[at] - start] += SHARED(term.code, codes[at]);
        visit->terms[i].to = at;
        work += at - from;
    }
    return work;
}

// Adds the columns to a panel's sums, and measures the rows that still pass.
ALWAYS_INLINE long visit_panel(const Visit* visit, const Segment* y, const Matches* matches,
                               int first, float16 sums, float least) {
    global const float* columns = y->columns + place_in_columns(first, 0, y->n_columns);
    int16 shares = as_int16(sums) != NO_TERMS_BITS;
    for (int i = visit->x.n - visit->query->n_dense; i < visit->x.n; i++) {
        const float16 codes = vload16(visit->terms[i].first, columns);
        sums += SHARED(visit->terms[i].code, codes);
        shares |= codes != 0.0f;
    }
    const int16 passes =
        ~(sums + vload16(0, y->offsets + first) < least) & (visit->is_apart ? ~shares : shares);
    if (!any(passes)) return 0;
    int flags[PANEL];
    vstore16(passes, 0, flags);
    long work = 0;
    for (int row = first; row < min(first + PANEL, visit->stop); row++)
        if (flags[row - first] && is_candidate(visit, y, row))
            work += offer(visit, y, matches, row, key_to(visit, y, row));
    return work;
}

// Returns the work that it took, and leaves the scratch clear.
ALWAYS_INLINE long visit_tile(const Visit* visit, const Segment* y, const Matches* matches,
                              local Scratch* scratch) {
    long work = add_lists(visit, y, (local float*)scratch->sums);
    global const float* head_norms = y->head_norms + visit->start;
    global const float* offsets = y->offsets + visit->start;
    const float head_norm = visit->query->head_norm;
    const int n_rows = visit->stop - visit->start;
    float least = least_score(visit->query, visit->heap_keys[0]);
    for (int panel = 0; panel < CEIL_DIV(n_rows, PANEL); panel++) {
        const float16 sums = scratch->sums[panel];
        scratch->sums[panel] = NO_TERMS;
        const float16 most =
            sums + SHARED(head_norm, vload16(panel, head_norms)) + vload16(panel, offsets);
        if (__builtin_expect(!any(~(most < least)), 1)) continue;
        const long measuring =
            visit_panel(visit, y, matches, visit->start + panel * PANEL, sums, least);
        if (measuring) least = least_score(visit->query, visit->heap_keys[0]);
        work += measuring;
    }
    return work + SCANNING_WORK(n_rows, visit->query->n_dense);
}
