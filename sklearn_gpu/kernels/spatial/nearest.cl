// The k nearest rows of each query.
//   SHORT_LIST  up to this k they are kept sorted in private memory, and past it in a heap

// Rows beyond the k nearest that a rough walk lists. Cells blur their order.
#define N_SPARE(k) (IN_CELLS ? 2 + min(k, SHORT_LIST) / 8 : 1)

// The heap's top, which is its farthest entry, gives way.
ALWAYS_INLINE void replace_top(global double* keys, global long* rows, long length, double key,
                               int row) {
    long i = 0;
    for (long child = 1; child < length; i = child, child = 2 * i + 1) {
        const long other = min(child + 1, length - 1);
        child += (keys[child] < keys[other]) |
                 ((keys[child] == keys[other]) & (rows[child] < rows[other]));
        if (!precedes(key, row, keys[child], rows[child])) break;
        keys[i] = keys[child];
        rows[i] = rows[child];
    }
    keys[i] = key;
    rows[i] = row;
}

ALWAYS_INLINE void sort_heap(global double* keys, global long* rows, int length) {
    while (--length > 0) {
        const double key = keys[length];
        const int row = rows[length];
        keys[length] = keys[0];
        rows[length] = rows[0];
        replace_top(keys, rows, length, key, row);
    }
}

// Re-scores the first k rows of a rough list, and any more of its first n_listed that are within
// reach. It writes the k nearest in order.
ALWAYS_INLINE void rescore_list(const Walk* walk, Query query, const double* bounds,
                                const listed_row* listed, int n_listed, int k,
                                global double* found_keys, global long* found_rows) {
    for (int first = 0, slot = 0, n_rows; first < n_listed; first += n_rows) {
        const bool is_spare = IN_CELLS && first >= k;
        if (is_spare && bounds[slot] > greatest_bound(query, found_keys[k - 1])) break;
        n_rows = is_spare ? 1 : min(k - first, LANES);
        int rows[LANES];
        for (int i = 0; i < n_rows; i++, slot = next_slot(slot, k + N_SPARE(k)))
            rows[i] = listed[slot];
        double keys[LANES];
        rescore(walk, query, rows, n_rows, keys);
        for (int i = 0; i < n_rows; i++) {
            int place = is_spare ? k - 1 : first + i;
            const double key = unclamped(keys[i]);
            if (is_spare && !precedes(key, rows[i], found_keys[place], found_rows[place])) continue;
            for (; place && precedes(key, rows[i], found_keys[place - 1], found_rows[place - 1]);
                 place--) {
                found_keys[place] = found_keys[place - 1];
                found_rows[place] = found_rows[place - 1];
            }
            found_keys[place] = key;
            found_rows[place] = rows[i];
        }
    }
}

#if GROUP == 1
#define RECENT_BITS 8

// The queries are in spatial order, so they and their results lie all over memory.
ALWAYS_INLINE void prefetch_results(global const double* distances, global const long* indices,
                                    int k) {
    for (int i = 0; i < min(k, 32) + 7; i += 8) {
        prefetch(distances + min(i, k - 1), 1);
        prefetch(indices + min(i, k - 1), 1);
    }
}

// Returns the number of a recent query that equals this one, or -1. Colours often repeat.
ALWAYS_INLINE long recent_copy(int* recent, global const x_t* queries, long number,
                               int n_features) {
    global const x_t* query = queries + number * n_features;
    ulong hash = 0;
    for (int j = 0; j < n_features; j++)
        hash = ((hash >> 32) + as_ulong((double)READ_VALUE(query, j))) * 0x9e3779b97f4a7c15;
    const long other = recent[hash >> (64 - RECENT_BITS)];
    recent[hash >> (64 - RECENT_BITS)] = number;
    bool is_same = other >= 0;
    for (int j = 0; is_same && j < n_features; j++)
        is_same = READ_VALUE(queries, other * n_features + j) == READ_VALUE(query, j);
    return is_same ? other : -1;
}
#endif

// If first_own isn't negative, query i is row first_own + i, and not its own neighbour. With a
// budget this is a trial: each query gives up past that many leaves and nodes, and reports them.
kernel void nearest_in_tree(global const x_t* queries, global const ulong* order, long n_queries,
                            int batch, global const leaf_t* values, global const int* numbers,
                            global const wide_t* boxes, global const int* first_rows,
                            global const int* all_tie, global const y_t* rows, int n_leaves,
                            int n_features, int height, global const double* constants, int k,
                            long first_own, int budget, global int* n_measured,
                            global double* distances, global long* indices) {
    double point[MAX_FEATURES], bounds[MAX_HEIGHT][FAN] ALIGNED, keys[LEAF] ALIGNED;
    const Leaves leaves = leaves_of(values, numbers, boxes, n_leaves, n_features, height);
    double near_keys[SHORT_LIST] ALIGNED;
    listed_row near_rows[SHORT_LIST] ALIGNED;
    const bool is_short = k <= SHORT_LIST;
    // In range even for a heap, because compilers may read the list before they test is_short.
    const int exact_length = min(k, SHORT_LIST),
              exact_slot = slot_of(exact_length - 1, exact_length);
    const int rough_length = min(k + N_SPARE(k), SHORT_LIST),
              rough_slot = slot_of(rough_length - 1, rough_length);
#if GROUP == 1
    int recent[1 << RECENT_BITS];
    for (int i = 0; i < 1 << RECENT_BITS; i++) recent[i] = -1;
#endif
    FOR_EACH_QUERY(task, n_queries, batch) {
        const long number = order[task] & 0xffffffff, own = first_own < 0 ? -1 : first_own + number;
        Query query = query_of(queries + number * n_features, n_features, constants, point);
        global double* found_keys = distances + number * k;
        global long* found_rows = indices + number * k;
        if (!query.direction.exists) {  // All rows tie.
            for (int i = 0; i < k; i++) {
                found_keys[i] = distance_of(KEY_WITHOUT_DIRECTION);
                found_rows[i] = i + (own >= 0 && own <= i);
            }
            if (budget) n_measured[number] = 1;
            continue;
        }
#if GROUP == 1
        const long coming = order[min(task + 2, n_queries - 1)] & 0xffffffff;
        prefetch((global const uchar*)(queries + coming * n_features), 1);
        prefetch_results(distances + coming * k, indices + coming * k, k);
        const long copy =
            own < 0 && !budget ? recent_copy(recent, queries, number, n_features) : -1;
        for (int i = 0; copy >= 0 && i < k; i++) {
            found_keys[i] = distances[copy * k + i];
            found_rows[i] = indices[copy * k + i];
        }
        if (copy >= 0) continue;
#endif
        // The nearest stand-ins nearly always belong to the nearest rows. So a rough walk comes
        // first, and a second one only if the next stand-in is within reach of the k-th key.
        query.is_rough = STAND_IN && k + N_SPARE(k) <= SHORT_LIST;
        for (int n_steps = 0;;) {
            const int length = query.is_rough ? rough_length : exact_length;
            const int last_slot = query.is_rough ? rough_slot : exact_slot;
            if (is_short) clear_list(near_keys, near_rows, length);
            for (int i = 0; !is_short && i < k; i++) {
                found_keys[i] = LAST_KEY;
                found_rows[i] = INT_MAX;
            }

            Walk walk =
                walk_from_root(boxes, first_rows, all_tie, rows, n_leaves, n_features, height);
            walk.n_measured = n_steps;
            double last_key = LAST_KEY;
            int last_row = INT_MAX, n_offered = 0;
            for (long leaf;
                 (leaf = next_leaf(&walk, bounds, query, point, last_key, last_row)) >= 0;) {
                measure_leaf(query, point, n_features, leaves, leaf, keys);
                uint near = candidates(query, keys, last_key);
                near = confirmed(&walk, query, numbers + leaf * LEAF, near, last_key, keys);
                for (; near; near &= near - 1) {
                    const double key = keys[lowest_bit(near)];
                    const int row = numbers[leaf * LEAF + lowest_bit(near)];
                    if (row == own) continue;
                    if (is_short)
                        insert(near_keys, near_rows, length, key, row, n_offered++);
                    else if (precedes(key, row, found_keys[0], found_rows[0]))
                        replace_top(found_keys, found_rows, k, key, row);
                }
                last_key = is_short ? near_keys[last_slot] : found_keys[0];
                last_row = is_short ? near_rows[last_slot] : found_rows[0];
                if (budget && walk.n_measured > budget) break;
            }

            n_steps = walk.n_measured;
            if (budget) n_measured[number] = n_steps;
            if (budget && (n_steps > budget || !query.is_rough)) break;
            if (query.is_rough) {
                query.is_rough = false;
                rescore_list(&walk, query, near_keys, near_rows, min(n_offered, length - 1), k,
                             found_keys, found_rows);
                if (last_key <= greatest_bound(query, found_keys[k - 1])) continue;
            } else if (is_short) {
                for (int i = 0, slot = 0; i < length; i++, slot = next_slot(slot, length)) {
                    found_keys[i] = distance_of(near_keys[slot]);
                    found_rows[i] = near_rows[slot];
                }
            } else {
                sort_heap(found_keys, found_rows, k);
                for (int i = 0; i < k; i++) found_keys[i] = distance_of(found_keys[i]);
            }
            break;
        }
    }
}
