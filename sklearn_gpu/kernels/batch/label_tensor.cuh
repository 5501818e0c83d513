// Labelling on tensor cores: the rows are packed once, ranked, and measured if they are left open.

// Returns how many labels the warp changed, in its first thread.
ALWAYS_INLINE int label_rows(Problem p, bool is_first) {
    const Packed centres = Packed::at(p, OF_CENTRES, p.n_clusters);
    return n_steps_of(p) == 1 ? rank_rows<1, 2>(p, centres, is_first)
                              : rank_rows<0, 2>(p, centres, is_first);
}

kernel void pack_rows(global const x_t* rows, global const double* weights, global x_t* centres,
                      global int* labels, global long* states, global long* work,
                      const long sizes[9], const long places[16], int n_parts, long step) {
    const Problem p = PROBLEM_OF(GROUP_ID);
    pack_runs(p, p.rows, p.n_rows, own_rows(p), Packed::at(p, OF_ROWS, p.n_rows));
}

#define MOST_UNSHARED_FEATURES 16

// Measures the open rows' candidates: a thread each row's or, if they are shared, the teams of a
// warp. Returns the labels that this changed, in its first thread.
template <bool are_shared>
ALWAYS_INLINE int measure_rows(Problem p, int n_open) {
    const int sharers = are_shared ? 32 : 1, n_teams = are_shared ? 32 / TEAM : 1;
    int n_changed = 0;
    for (int i = (p.part * GROUP + ITEM) / sharers; i < n_open; i += p.n_parts * GROUP / sharers) {
        const Open open = ARRAY(p, Open, DISTANCES)[i];
        const ulong candidates = open.candidates;
        const int low = candidates % (1 << LABEL_BITS), high = candidates >> LABEL_BITS;
        const int step = open.is_pair ? high - low : RUN,
                  stop = open.is_pair ? high + 1 : p.n_clusters;
        double least = INFINITY;
        int label = INT_MAX;
        const auto consider = [&](double key, int centre) {
            if (key < least || (key == least && centre < label)) least = key, label = centre;
        };
        for (uint left = open.is_pair ? 1 : candidates; left; left &= left - 1) {
            const int first = (open.is_pair ? low : __ffs(left) - 1) + TEAM_ID % n_teams * step;
            for (int centre = first; centre < stop; centre += n_teams * step) {
                const x_t *x = row_of(p, open.row), *y = centre_of(p, centre);
                consider(are_shared ? team_squared_distance(x, y, p.n_features)
                                    : squared_distance(x, y, p.n_features),
                         centre);
            }
        }
        for (int gap = TEAM; gap < sharers; gap *= 2)
            consider(__shfl_xor_sync(ALL_LANES, least, gap),
                     __shfl_xor_sync(ALL_LANES, label, gap));
        if (ITEM % sharers == 0) n_changed += replace_label(p, open.row, label);
    }
    return n_changed;
}

kernel void measure_open(global const x_t* rows, global const double* weights, global x_t* centres,
                         global int* labels, global long* states, global long* work,
                         const long sizes[9], const long places[16], int n_parts, long step) {
    const Problem p = PROBLEM_OF(GROUP_ID);
    const int n_open = step > p.state->last_step ? 0 : p.state->n_open;
    const int n_changed = p.n_features <= MOST_UNSHARED_FEATURES ? measure_rows<false>(p, n_open)
                                                                 : measure_rows<true>(p, n_open);
    if (n_changed) atomic_add(&p.state->n_changed, n_changed);
}
