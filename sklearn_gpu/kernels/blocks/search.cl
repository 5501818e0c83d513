// A pass over the blocks. A task is one part of the panels, for one batch of queries.
//
// The first pass is over the rows near a query, so that the second starts from a low limit.
// Cores take tasks from a counter, and stop at `most_work`, since Python sees Ctrl-C only between
// launches and no plan can tell how many pairs will tie.
//   NEAR  blocks that the first pass visits

typedef struct {
    global const double* points;  // From place `first` on, as are the homes.
    global const int* homes;
    global const int* sorted;  // The queries by home, or null if they go in their own order.
    long first;
    int start, stop;  // In that order.
} Batch;

typedef struct {
    long first, stop;
} Panels;

ALWAYS_INLINE Panels part_of_panels(long first, long stop, int part, int n_parts) {
    const Panels own = {first + (stop - first) * part / n_parts,
                        first + (stop - first) * (part + 1) / n_parts};
    return own;
}

ALWAYS_INLINE float greatest_limit(const Queries* all, Panels panels) {
    float16 limits = -INFINITY;
    for (long i = panels.first * PANEL; i < panels.stop * PANEL; i += 16)
        limits = GREATER(vload16(0, all->limits + i), limits);
    return greatest_of(limits);
}

// Given the table of `near` blocks, it leaves out those that a query has visited.
TARGETED void visit_panels(Visit* visit, const Blocks* blocks, const Queries* all,
                           const Batch* batch, Panels panels, global const int* near) {
    for (int block = 0; panels.first < panels.stop; block++) {
        const Panels own = {panels.first, min(panels.stop, (long)blocks->starts[block + 1])};
        if (own.stop <= own.first) continue;
        const float of_rows =
            IS_MUTUAL && visit->serves_both ? greatest_limit(all, own) : -INFINITY;
        for (int i = batch->start; i < batch->stop; i++) {
            const long member = batch->sorted ? batch->sorted[i] : i;
            bool is_done = false;
            for (int rank = 0; near && rank < NEAR; rank++)
                is_done |= near[batch->homes[member] * NEAR + rank] == block;
            if (!is_done)
                admit(visit, blocks, block, all, batch->first + member,
                      batch->points + member * PADDED(blocks->width), of_rows);
        }
        scan(visit, blocks, all, own.first, own.stop);
        panels.first = own.stop;
    }
}

ALWAYS_INLINE void visit_near(Visit* visit, const Blocks* blocks, const Queries* all, Batch batch,
                              global const int* near, int part, int n_parts) {
    for (const int stop = batch.stop; batch.start < stop; batch.start = batch.stop) {
        const int home = batch.homes[batch.sorted[batch.start]];
        for (batch.stop = batch.start; batch.stop < stop; batch.stop++)
            if (batch.homes[batch.sorted[batch.stop]] != home) break;
        for (int rank = 0; rank < NEAR; rank++) {
            global const int* starts = blocks->starts + near[home * NEAR + rank];
            const Panels panels = part_of_panels(starts[0], starts[1], part, n_parts);
            visit_panels(visit, blocks, all, &batch, panels, 0);
        }
    }
}

// The batches of a mutual search stand in a circle. Each meets itself in the first pass, and in the
// second the half of the others that follow it.
ALWAYS_INLINE void visit_following(Visit* visit, const Blocks* blocks, const Queries* all,
                                   Batch batch, long step, long n_panels, int part, int n_parts) {
    const long n_batches = CEIL_DIV(n_panels, step),
               own = (batch.first + batch.start) / PANEL / step;
    const long first = own + visit->serves_both;
    const long n_met = visit->serves_both ? (n_batches - (own >= n_batches / 2)) / 2 : 1;
    const Panels met = part_of_panels(first * step, (first + n_met) * step, part, n_parts);
    for (long turned = 0; turned < met.stop; turned += n_batches * step) {
        const Panels panels = {max(met.first - turned, 0L), min(met.stop - turned, n_panels)};
        visit_panels(visit, blocks, all, &batch, panels, 0);
    }
}

kernel void visit_blocks(
    global const x_t* values, global const y_t* rows, int n_features, global const int* order,
    global const int* next_copies, global const double* row_directions, global const int* starts,
    global const float* extents, global const int* words, global const float* numbers,
    global const double* centres, int n_words, long panel_size, global const int* whole_words,
    global const float* whole_numbers, global const double* whole_centres, int n_whole_words,
    global const double* origin, global const int* near, int width, int n_blocks, double scale,
    double growth, global const double* points, global const int* homes, global const int* sorted,
    long first, int count, global const double* directions, global const float* slacks,
    global float* limits, global double* keys, global int* ids, global int* counts, int room,
    global double* scratch, global int* codes, long stride, int batch_size, int is_first_pass,
    int n_parts, float most_work, global int* next_task) {
    const Whole whole = {whole_words, whole_numbers, whole_centres, origin, n_whole_words};
    const Blocks blocks = {words, starts,  numbers,    extents, centres,
                           width, n_words, panel_size, whole};
    const Queries all = {values, rows,       order,  next_copies, directions, row_directions,
                         slacks, limits,     limits, keys,        ids,        counts,
                         room,   n_features, scale,  growth};
    const int n_panels = starts[n_blocks], n_tasks = CEIL_DIV(count, batch_size) * n_parts;
    const bool is_sorted = !IS_MUTUAL && n_blocks > 1;
    const long n_slots = CEIL_DIV(batch_size, TILE) * TILE;
    scratch += GROUP_ID * 2 * PADDED(n_features);
    codes += GROUP_ID * n_slots * (stride + HAS_WHOLE * n_whole_words);
    Visit visit = {scratch, (global float*)(scratch + PADDED(n_features)),
                   codes,   codes + n_slots * stride,
                   stride,  !is_first_pass};
    begin_products(n_words);
    for (int task; visit.work < most_work && (task = atomic_inc(next_task)) < n_tasks;) {
        const int start = task / n_parts * batch_size, part = task % n_parts;
        const Batch batch = {points, homes, is_sorted ? sorted : 0,
                             first,  start, min(start + batch_size, count)};
        if (IS_MUTUAL)
            visit_following(&visit, &blocks, &all, batch, batch_size / PANEL, n_panels, part,
                            n_parts);
        else if (is_first_pass)
            visit_near(&visit, &blocks, &all, batch, near, part, n_parts);
        else
            visit_panels(&visit, &blocks, &all, &batch, part_of_panels(0, n_panels, part, n_parts),
                         is_sorted && !IS_WITHIN ? near : 0);
    }
    end_products();
}
