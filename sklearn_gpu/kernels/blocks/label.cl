// Lloyd's assignment for rows that have labels already, whose distances are their first limits.
//
// A task is some panels of one block, which every centre visits. As in search.cl, cores take tasks
// from a counter, and stop at `most_work`.

#define SPARE (1 + 0x1p-26)

// Writes how far at most each centre is from `previous`, which it then replaces. 0 means equal.
kernel void measure_drifts(global const x_t* centres, int n_centres, int n_features, double blur,
                           double scale, global y_t* previous, global double* drifts,
                           global float* travels) {
    FOR_EACH(centre, n_centres) {
        global const x_t* now = centres + centre * n_features;
        global y_t* before = previous + centre * n_features;
        int has_moved = 0;
        for (int j = 0; j < n_features; j++) has_moved |= before[j] != now[j];
        drifts[centre] = has_moved ? sqrt(pair_key(now, before, n_features)) + 3 * blur : 0;
        if (!has_moved) continue;
        travels[centre] = (travels[centre] + drifts[centre] * scale + 0x1p-126) * (1 + 0x1p-22);
        for (int j = 0; j < n_features; j++) before[j] = now[j];
    }
}

// Returns the greatest of the limits. Without `drifts`, the rows have no ranges yet.
ALWAYS_INLINE float start_rows(const Queries* all, long first, long stop, global const int* labels,
                               global const double* drifts, global double* floors) {
    float greatest = -INFINITY;
    for (long position = first; position < stop; position++) {
        const int row = all->order[position];
        floors[position] = INFINITY;
        // All centres tie for a row without a direction, so it stays with the first.
        if (row < 0 || !kept_direction(all->row_directions, row).exists) {
            all->row_limits[position] = -INFINITY;
            all->ids[position] = 0;
            continue;
        }
        const int owner = drifts ? all->ids[position] : labels[row];
        if (!drifts) {
            set_owner(all, position, owner, rough_range(all, owner, row));
        } else if (drifts[owner] > 0) {
            const KeyRange last = ((global KeyRange*)all->keys)[position];
            const double distance = (sqrt(last.high) + drifts[owner]) * SPARE;
            set_owner(all, position, owner, (KeyRange){WIDENED, distance * distance});
            floors[position] = last.low;
        }
        greatest = GREATER(all->row_limits[position], greatest);
    }
    return greatest;
}

// Returns how many labels changed. A row's copies get its own.
ALWAYS_INLINE int write_labels(const Queries* all, long first, long stop, global int* labels) {
    int n_changed = 0;
    for (long position = first; position < stop; position++) {
        int row = all->order[position];
        if (row < 0 || labels[row] == all->ids[position]) continue;
        do {
            labels[row] = all->ids[position];
            n_changed++;
        } while ((row = all->next_copies[row]));
    }
    return n_changed;
}

// Without `drifts`, every centre is offered to every row. With them, the centres that have moved
// are, and then the resting ones to the open rows.
TARGETED void offer_centres(Visit* visit, const Blocks* blocks, const Queries* all,
                            global const double* points, int n_centres, global const int* task,
                            float greatest_limit, global const double* drifts,
                            global const double* floors, global int* room) {
    for (int resting = 0; resting <= (drifts != 0); resting++)
        for (long centre = 0; centre < n_centres; centre++) {
            if (!drifts || (drifts[centre] == 0) == resting)
                admit(visit, blocks, task[0], all, centre, points + centre * PADDED(blocks->width),
                      greatest_limit);
            if (visit->n_slots < MOST_BATCHED && centre < n_centres - 1) continue;
            if (resting)
                scan_open_rows(visit, blocks, all, floors, room, (long)task[1] * PANEL,
                               (long)task[2] * PANEL);
            else
                scan(visit, blocks, all, task[1], task[2]);
        }
}

// Each of the `tasks` is a block, a first panel, and the panel after the last.
kernel void label_blocks(global const x_t* values, int n_centres, global const y_t* rows,
                         int n_features, global const int* order, global const int* next_copies,
                         global const double* row_directions, global const int* starts,
                         global const float* extents, global const int* words,
                         global const float* numbers, global const double* centres, int n_words,
                         long panel_size, int width, double scale, double growth,
                         global const double* points, global const double* directions,
                         global const float* slacks, global float* limits, global float* row_limits,
                         global double* keys, global int* ids, global int* rivals,
                         global double* floors, global int* gathered, global double* scratch,
                         global int* codes, long stride, global const int* tasks, int n_tasks,
                         float most_work, global int* next_task, int has_ranges,
                         global const double* drifts, global const float* travels,
                         global int* labels, global int* n_changed) {
    const Blocks blocks = {words, starts, numbers, extents, centres, width, n_words, panel_size};
    const Queries all = {values, rows,       order,      next_copies, directions, row_directions,
                         slacks, limits,     row_limits, keys,        ids,        rivals,
                         1,      n_features, scale,      growth,      travels};
    codes += GROUP_ID * SLOTS * stride;
    Visit visit = {0, (global float*)(scratch + GROUP_ID * PADDED(width)), codes, 0, stride, true};
    gathered += GROUP_ID * GATHERED_SIZE(panel_size);
    if (!has_ranges) drifts = 0;
    const bool sets_apart = drifts && have_enough_rested(drifts, n_centres);
    begin_products(n_words);
    for (int i; visit.work < most_work && (i = atomic_inc(next_task)) < n_tasks;) {
        const long first = (long)tasks[3 * i + 1] * PANEL, stop = (long)tasks[3 * i + 2] * PANEL;
        const float greatest_limit = start_rows(&all, first, stop, labels, drifts, floors);
        offer_centres(&visit, &blocks, &all, points, n_centres, tasks + 3 * i, greatest_limit,
                      sets_apart ? drifts : 0, floors, gathered);
        atomic_add(n_changed, write_labels(&all, first, stop, labels));
        visit.work += (stop - first) * (30 + 0.3f * n_features);
    }
    end_products();
}
