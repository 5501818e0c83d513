// Packs rows and visits, each in its block's frame, at its rank among that block's.

// Returns the squared length before rounding. The team's leader describes the row.
ALWAYS_INLINE double pack_row(global const x_t* values, int n_features, global const double* origin,
                              double scale, bool is_query, long position, int n_words,
                              global word_t* words, global float* units, global float* norms,
                              global float* residual, Extremes* seen) {
    const Shifted row = {values, team_direction_of_x(values, n_features), origin, scale,
                         n_features};
    double squares = 0;
#pragma unroll 4
    for (int j = TEAM_RANK; j < n_features; j += TEAM) squares += shifted(row, j) * shifted(row, j);
    ADD_OVER_TEAM(squares);
    const int lane = position % PANEL;
    const bool stored = is_stored(squares);
    Rounded rounded =
        round_row(row, squares, stored, words + (position - lane) * n_words, lane, n_words);
    ADD_OVER_TEAM(rounded.squared_norm);
    ADD_OVER_TEAM(rounded.squared_residual);
    if (!LEADS_TEAM) return squares;
    units[position] = rounded.unit;
    const double mark = is_query ? 0 : mark_of(row.direction, false, scale);
    if (stored)
        describe_stored(rounded.squared_norm + mark, rounded.squared_residual, norms + position,
                        residual, seen);
    else
        describe_unstored_with_mark(false, squares, mark, norms + position, residual, seen);
    return squares;
}

kernel void pack_rows(global const x_t* rows, int n_features, global const int* distinct,
                      global const int* n_distinct, global const int* labels,
                      global const int* ranks, global const int* starts,
                      global const double* origins, global const double* scales, int n_words,
                      global word_t* words, global float* units, global float* norms,
                      global float* residuals, global int* order, global float* extremes) {
    const long count = *n_distinct;
    FOR_EACH_TEAM(i, count) {
        const long row = distinct[i], block = labels[row], position = starts[block] + ranks[row];
        Extremes seen = {0, 0};
        pack_row(rows + row * n_features, n_features, origins + block * n_features, scales[block],
                 false, position, n_words, words, units, norms, residuals + position, &seen);
        if (!LEADS_TEAM) continue;
        order[position] = row;
        publish(seen, extremes + 2 * block);
    }
}

// Replaces each row's original by the position of that original.
kernel void place_rows(global const int* labels, global const int* ranks, global const int* starts,
                       long n_rows, global int* originals) {
    FOR_EACH(row, n_rows) {
        const int original = originals[row];
        originals[row] = starts[labels[original]] + ranks[original];
    }
}

// `visits` holds a query, a block and a rank for each.
kernel void pack_visits(global const x_t* queries, int n_features, global const int* visits,
                        global const int* starts, int n_blocks, global const double* origins,
                        global const double* scales, int n_words, global word_t* words,
                        global float* units, global float* norms, global float* residuals,
                        global double* squared_lengths, global int* visitors) {
    FOR_EACH_TEAM(i, starts[n_blocks]) {
        const long query = visits[3 * i], block = visits[3 * i + 1];
        const long position = starts[block] + visits[3 * i + 2];
        Extremes seen = {0, 0};
        const double squares = pack_row(queries + query * n_features, n_features,
                                        origins + block * n_features, scales[block], true, position,
                                        n_words, words, units, norms, residuals + position, &seen);
        if (!LEADS_TEAM) continue;
        squared_lengths[position] = squares;
        visitors[position] = query;
    }
}
