// Runs a goal on lists of nearest rows, on a screen's candidates, or on a matrix of keys.
//
// Query i is row numbers[i]. The rows that it meets are a segment, which starts at `first_row`.

#define GOAL {components, parents, given, kept, setting, quota}

// Merges what the group's items found. The first item gets the result.
ALWAYS_INLINE Found merged_in_group(Found found, local Found* shared) {
    shared[ITEM] = found;
    for (int half_size = GROUP / 2; half_size > 0; half_size /= 2) {
        sync_group();
        if (ITEM < half_size) shared[ITEM] = merged(shared[ITEM], shared[ITEM + half_size]);
    }
    return shared[ITEM];
}

kernel void visit_lists(global const int* components, global int* parents, global const long* given,
                        global long* kept, double setting, long quota, global const double* keys,
                        global const long* indices, long first_row, long n_rows, int k) {
    const Goal goal = GOAL;
    FOR_EACH(task, n_rows) {
        const long row = first_row + task;
        Found found = start(goal, row);
        for (long i = row * k; i < (row + 1) * k && keys[i] <= limit_of(goal, found); i++)
            if (wants(goal, found, indices[i])) visit(goal, &found, indices[i], keys[i]);
        finish(goal, found);
    }
}

kernel void visit_matrix(global const int* components, global int* parents,
                         global const long* given, global long* kept, double setting, long quota,
                         global const int* numbers, long n_queries, global const double* keys,
                         long n_rows, int first_row) {
    local Found shared[GROUP];
    const Goal goal = GOAL;
    for (long query = GROUP_ID; query < n_queries; query += N_GROUPS) {
        Found found = start(goal, numbers[query]);
        for (long i = ITEM; i < n_rows && limit_of(goal, found) != FINISHED; i += GROUP) {
            const double key = keys[query * n_rows + i];
            if (key <= limit_of(goal, found) && wants(goal, found, first_row + i))
                visit(goal, &found, first_row + i, key);
        }
        found = merged_in_group(found, shared);
        if (ITEM == 0) finish(goal, found);
        sync_group();
    }
}

// Copies the packed rows' norms, with infinity for one component's, which then pass no limit.
kernel void hide_component(global const int* components, int hidden, global const float* norms,
                           long n_padded, long n_rows, long step, global float* shown) {
    FOR_EACH(i, n_padded)
        shown[i] = i < n_rows && components[i * step % n_rows] == hidden ? INFINITY : norms[i];
}

// Sets the screen's limits for a phase. A list that has overflowed stays as it is, and is closed.
kernel void aim(global const int* components, global int* parents, global const long* given,
                global long* kept, double setting, long quota, global const int* numbers,
                long n_queries, long n_padded, global const float* query_norms,
                global const float* query_residuals, double scale, int n_features,
                global const float* extremes, double dot_error, double blur, int room, int is_first,
                int empties, global float* limits, global int* counts) {
    const Goal goal = GOAL;
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    FOR_EACH(query, n_padded) {
        if (is_first || (empties && counts[query] <= room)) counts[query] = 0;
        limits[query] = -INFINITY;
        if (query >= n_queries || counts[query] > room) continue;
        const double key = limit_of(goal, start(goal, numbers[query]));
        // A query without a direction, whose norm is NaN, has every row within its limit or none.
        const bool is_directed = query_norms[query] == query_norms[query];
        if (key < (is_directed ? 0.0 : KEY_WITHOUT_DIRECTION)) continue;
        const Query described = query_of(query_norms[query], query_residuals[query]);
        const double distance = sqrt(key) * (1 + 0x1p-50) * scale;
        limits[query] = distance < 4 * GREATEST_NORM
                            ? limit_for_distance(bound, described, distance)
                            : (double)INFINITY;
    }
}

// A list that has overflowed waits for the last phase. Unless what it holds is enough, its query's
// place is then added to those that are left, and nothing is kept.
kernel void visit_candidates(global const int* components, global int* parents,
                             global const long* given, global long* kept, double setting,
                             long quota, global const int* numbers, global const x_t* queries,
                             long n_queries, global const y_t* rows, long n_rows, int n_features,
                             int first_row, long step, global const int* counts,
                             global const int* positions, int room, int is_last, int first_place,
                             global int* left, global int* n_left) {
    local Found shared[GROUP];
    const Goal goal = GOAL;
    for (long query = GROUP_ID; query < n_queries; query += N_GROUPS) {
        const int count = counts[query];
        if (count == 0 || (count > room && !is_last)) continue;
        Found found = start(goal, numbers[query]);
        if (ITEM < count) {
            global const x_t* x = queries + query * n_features;
            const Direction of_x = direction_of_x(x, n_features);
            for (int i = ITEM; i < min(count, room) && limit_of(goal, found) != FINISHED;
                 i += GROUP) {
                const long row = positions[query * room + i] * step % n_rows;
                if (!wants(goal, found, first_row + row)) continue;
                const double key = key_from(of_x, x, rows + row * n_features, n_features);
                if (key <= limit_of(goal, found)) visit(goal, &found, first_row + row, key);
            }
        }
        found = merged_in_group(found, shared);
        if (ITEM == 0) {
            if (count <= room || limit_of(goal, found) == FINISHED)
                finish(goal, found);
            else
                left[atomic_inc(n_left)] = first_place + query;
        }
        sync_group();
    }
}
