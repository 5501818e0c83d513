// Fills a tree from ordered rows, from the leaves up.

kernel void write_points(global const y_t* rows, long n_rows, int n_features, global y_t* points) {
    FOR_EACH(i, n_rows) {
        const Direction direction = direction_of_y(rows + i * n_features, n_features);
        for (long j = i * n_features; j < (i + 1) * n_features; j++)
            points[j] = coordinate(direction, rows[j]);
    }
}

kernel void fill_leaves(global const y_t* rows, long n_rows, int n_features,
                        global const ulong* keys, global y_t* leaves, global int* numbers) {
    FOR_EACH(i, CEIL_DIV(n_rows, LEAF) * LEAF) {
        const long row = i < n_rows ? row_of(keys[i]) : INT_MAX;
        global y_t* values = leaves + i / LEAF * LEAF * n_features + i % LEAF;
        for (int j = 0; j < n_features; j++)
            values[j * LEAF] = i < n_rows ? rows[row * n_features + j] : INFINITY;
        numbers[i] = row;
    }
}

// Draws a box around each child of one height's nodes. A child has `width` members, which are rows
// or boxes: a box's high ends come `high_offset` after its low ends.
kernel void draw_boxes(global const y_t* members, global const int* member_rows, long n_members,
                       int width, int high_offset, int n_features, global y_t* boxes,
                       global int* first_rows) {
    FOR_EACH(child, CEIL_DIV(CEIL_DIV(n_members, width), FAN) * FAN) {
        const int n_own = clamp(n_members - child * width, (long)0, (long)width);
        for (int j = 0; j < n_features; j++) {
            const long first = (child * n_features + j) * (width + high_offset);
            y_t low = INFINITY, high = n_own ? -INFINITY : INFINITY;
            for (int i = 0; i < n_own; i++) {
                const y_t from = members[first + i], to = members[first + high_offset + i];
                low = from < low ? from : low;
                high = to > high ? to : high;
            }
            global y_t* ends = boxes + (child / FAN * n_features + j) * 2 * FAN + child % FAN;
            ends[0] = low;
            ends[FAN] = high;
        }
        int first_row = INT_MAX;
        for (int i = 0; i < n_own; i++) first_row = min(first_row, member_rows[child * width + i]);
        first_rows[child] = first_row;
    }
}

// Turns the rows in the leaves into their points, for the boxes to be drawn around.
kernel void point_leaves(global const y_t* rows, long n_rows, int n_features,
                         global const int* numbers, global y_t* leaves) {
    FOR_EACH(i, n_rows) {
        const Direction direction =
            direction_of_y(rows + (long)numbers[i] * n_features, n_features);
        global y_t* values = leaves + i / LEAF * LEAF * n_features + i % LEAF;
        for (int j = 0; j < n_features; j++)
            values[j * LEAF] = coordinate(direction, values[j * LEAF]);
    }
}

ALWAYS_INLINE bool always_tie(global const y_t* a, global const y_t* b, int n_features) {
    bool are_equal = true;
    for (int j = 0; j < n_features; j++) are_equal &= a[j] == b[j];
    return are_equal ||
           !(direction_of_y(a, n_features).exists || direction_of_y(b, n_features).exists);
}

// Fills `all_tie` for one height's nodes, like draw_boxes. Only boxes have `members_tie`.
kernel void find_ties(global const y_t* rows, int n_features, global const int* member_rows,
                      global const int* members_tie, int are_boxes, long n_members, int width,
                      global int* all_tie) {
    FOR_EACH(child, CEIL_DIV(n_members, width)) {
        const long first = child * width;
        bool ties = true;
        for (long i = first; ties && i < min(first + width, n_members); i++)
            ties = (!are_boxes || members_tie[i]) &&
                   always_tie(rows + (long)member_rows[first] * n_features,
                              rows + (long)member_rows[i] * n_features, n_features);
        all_tie[child] = ties;
    }
}
