// Fills a tree from ordered rows, from the leaves up.
//   wide_t  y_t, or float if that is narrow

kernel void write_points(global const y_t* rows, long n_rows, int n_features,
                         global wide_t* points) {
    FOR_EACH(i, n_rows) {
        const Direction direction = direction_of_y(rows + i * n_features, n_features);
        for (long j = i * n_features; j < (i + 1) * n_features; j++)
            points[j] = coordinate(direction, READ_VALUE(rows, j));
    }
}

kernel void number_leaves(global const ulong* keys, long n_rows, global int* numbers) {
    FOR_EACH(i, CEIL_DIV(n_rows, LEAF) * LEAF) numbers[i] = i < n_rows ? row_of(keys[i]) : INT_MAX;
}

kernel void copy_leaves(global const y_t* rows, long n_rows, int n_features,
                        global const int* numbers, global wide_t* leaves) {
    FOR_EACH(i, CEIL_DIV(n_rows, LEAF) * LEAF) {
        const long row = numbers[i];
        global wide_t* values = leaves + i / LEAF * LEAF * n_features + i % LEAF;
        for (int j = 0; j < n_features; j++)
            values[j * LEAF] = i < n_rows ? READ_VALUE(rows, row * n_features + j) : INFINITY;
    }
}

// `boxes` are the leaves'. Each value gets the last cell that begins no later.
kernel void find_cells(global const y_t* rows, long n_rows, int n_features,
                       global const int* numbers, global const wide_t* boxes,
                       global uchar* leaves) {
    FOR_EACH(i, CEIL_DIV(n_rows, LEAF) * LEAF) {
        const long row = numbers[min(i, n_rows - 1)];
        for (int j = 0; j < n_features; j++) {
            const Cells cells = cells_of(boxes + low_end(i / LEAF, n_features, j));
            const double value = READ_VALUE(rows, row * n_features + j);
            int cell = 0;
            for (int step = N_CELLS / 2; step > 0; step /= 2)
                cell += fma((double)(cell + step), cells.width, cells.start) <= value ? step : 0;
            leaves[(i / LEAF * n_features + j) * LEAF + i % LEAF] = cell;
        }
    }
}

// Draws a box around the points of each leaf.
kernel void box_leaves(global const y_t* rows, global const int* numbers, long n_rows,
                       int n_features, global wide_t* boxes, global int* first_rows) {
    FOR_EACH(leaf, CEIL_DIV(CEIL_DIV(n_rows, LEAF), FAN) * FAN) {
        const int n_own = clamp(n_rows - leaf * LEAF, (long)0, (long)LEAF);
        global const y_t* own[LEAF];
        Direction directions[LEAF];
        int first_row = INT_MAX;
        for (int i = 0; i < n_own; i++) {
            own[i] = rows + (long)numbers[leaf * LEAF + i] * n_features;
            directions[i] = direction_of_y(own[i], n_features);
            first_row = min(first_row, numbers[leaf * LEAF + i]);
        }
        first_rows[leaf] = first_row;
        for (int j = 0; j < n_features; j++) {
            wide_t low = INFINITY, high = n_own ? -INFINITY : INFINITY;
            for (int i = 0; i < n_own; i++) {
                const wide_t value = coordinate(directions[i], READ_VALUE(own[i], j));
                low = LESSER(low, value);
                high = GREATER(high, value);
            }
            boxes[low_end(leaf, n_features, j)] = low;
            boxes[low_end(leaf, n_features, j) + FAN] = high;
        }
    }
}

// Draws a box around each node of one height, from the boxes of its members.
kernel void box_nodes(global const wide_t* members, global const int* member_rows, long n_members,
                      int n_features, global wide_t* boxes, global int* first_rows) {
    FOR_EACH(node, CEIL_DIV(CEIL_DIV(n_members, FAN), FAN) * FAN) {
        const int n_own = clamp(n_members - node * FAN, (long)0, (long)FAN);
        for (int j = 0; j < n_features; j++) {
            const long first = low_end(node * FAN, n_features, j);
            wide_t low = INFINITY, high = n_own ? -INFINITY : INFINITY;
            for (int i = 0; i < n_own; i++) {
                low = LESSER(low, members[first + i]);
                high = GREATER(high, members[first + FAN + i]);
            }
            boxes[low_end(node, n_features, j)] = low;
            boxes[low_end(node, n_features, j) + FAN] = high;
        }
        int first_row = INT_MAX;
        for (int i = 0; i < n_own; i++) first_row = min(first_row, member_rows[node * FAN + i]);
        first_rows[node] = first_row;
    }
}

ALWAYS_INLINE bool always_tie(global const y_t* a, global const y_t* b, int n_features) {
    bool are_equal = true;
    for (int j = 0; j < n_features; j++) are_equal &= READ_VALUE(a, j) == READ_VALUE(b, j);
    return are_equal ||
           !(direction_of_y(a, n_features).exists || direction_of_y(b, n_features).exists);
}

// Fills `all_tie` for the children of one height's nodes. A child has `width` members, which are
// rows or boxes. Only boxes have `members_tie`.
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
