// Runs a goal on a tree. A box is skipped for its distance, or for the components under it.

#define PLAIN_STEPS 16    // A walk that is longer also looks for boxes that are within its limit.
#define SHORT_BATCH 4096  // The steps of a batch after which a larger one may follow.

// Describes the children of one height's nodes. Their members are rows, or else boxes.
kernel void describe_boxes(global const int* components, global const long* given,
                           global const int* numbers, int are_rows, long n_members,
                           long first_member, long first_box, global int* ranges,
                           global long* box_given) {
    const int width = are_rows ? LEAF : FAN;
    FOR_EACH(child, CEIL_DIV(n_members, width)) {
        int lowest = INT_MAX, highest = -1;
        long least = LONG_MAX, sum = 0;
        for (long i = child * width; i < min((child + 1) * width, n_members); i++) {
            const long member = are_rows ? numbers[i] : first_member + i;
            const int low = are_rows ? components[member] : ranges[2 * member];
            const long value = are_rows ? given[member] : box_given[member];
            lowest = low < 0 ? lowest : min(lowest, low);
            highest = max(highest, are_rows ? low : ranges[2 * member + 1]);
            least = min(least, value);
            sum += ADDS_BOXES ? value : 0;
        }
        ranges[2 * (first_box + child)] = lowest;
        ranges[2 * (first_box + child) + 1] = highest;
        box_given[first_box + child] = ADDS_BOXES ? sum : least;
    }
}

// No row of the box has a lesser key.
ALWAYS_INLINE double least_key(const Walk* walk, Query query, long box, double bound) {
    if (!DIRECTIONS && !STAND_IN) return bound;
    if (!query.direction.exists) return KEY_WITHOUT_DIRECTION;
    if (walk->all_tie[box]) return tied_key(walk, query, box);
    if (STAND_IN) return 0;
    const double gap = GREATER(sqrt(bound) - BOX_MARGIN, 0.0);
    return gap * gap * (1 - 0x1p-50);
}

// Whether even the box's farthest corner is within the limit. `keys` is scratch.
ALWAYS_INLINE bool is_all_within(const Walk* walk, Query query, const double* point, long box,
                                 double limit, double* keys) {
    if (STAND_IN) return false;  // Their bound is only from below.
    // A row without a direction lies at the origin, nearer than its key says.
    if (DIRECTIONS && limit > 0.5 && limit < KEY_WITHOUT_DIRECTION) return false;
    const int child = box % FAN, n_features = walk->n_features;
    global const wide_t* ends =
        walk->boxes + box / FAN * n_features * 2 * FAN + child / LANES * LANES;
    real total = 0;
    for (int j = 0; j < n_features; j++) {
        const real low = term((real)point[j], load_reals(ends + j * 2 * FAN), 1, 0),
                   high = term((real)point[j], load_reals(ends + (j * 2 + 1) * FAN), 1, 0);
        total = fold(total, GREATER(low, high));
    }
    store_reals(total, keys);
    return greatest_bound(query, keys[child % LANES] * (1 + 0x1p-40)) <= limit;
}

// Like next_leaf, but it leaves out the query's own leaf, and the boxes that the goal doesn't want.
ALWAYS_INLINE int next_wanted_leaf(Walk* walk, double bounds[MAX_HEIGHT][FAN], Query query,
                                   const double* point, int own_leaf, Goal goal, Found* found,
                                   global const int* ranges, global const long* box_given,
                                   double* keys) {
    for (double limit; (limit = LESSER(limit_of(goal, *found), LAST_KEY)) != FINISHED;) {
        const long place = walk->level_start + walk->node;
        double* own = bounds[walk->height - 1];
        if (!walk->is_measured) measure_boxes(walk, query, point, own);
        const double bound = least_bound(own);
        if (!(bound <= greatest_bound(query, limit))) {
            if (walk->height == walk->root_height) break;
            climb(walk);
            continue;
        }
        const int child = lowest_bit(keys_at_most(own, FAN, bound));
        const int node = walk->node * FAN + child;
        const bool is_own = own_leaf >> (FAN_BITS * (walk->height - 1)) == node;
        strike_out(own, child);
        const long i = place * FAN + child;
        const Box box = {ranges[2 * i], ranges[2 * i + 1], walk->first_rows[i], box_given[i]};
        const double key = least_key(walk, query, i, bound);
        if (key > limit || !wants_box(goal, *found, box, key)) continue;
#if ADDS_BOXES
        if (!is_own && walk->n_measured > PLAIN_STEPS &&
            is_all_within(walk, query, point, i, limit, keys)) {
            found->added += box.given;
            continue;
        }
#endif
        if (walk->height > 1) {
            descend(walk, child);
        } else if (!is_own) {
            walk->n_measured++;
            return node;
        }
    }
    return -1;
}

// Queries are given by their places in the tree. Items take batches of them in turn, and each stops
// after so many steps. Batches grow only while walks are short, so that none outlasts that by much.
// `progress` counts the queries that were taken, and the steps.
kernel void visit_tree(global const int* components, global int* parents, global const long* given,
                       global long* kept, double setting, long quota, global const int* places,
                       int n_queries, int most_at_once, int most_steps, global long* progress,
                       global const leaf_t* values, global const int* numbers,
                       global const wide_t* boxes, global const int* first_rows,
                       global const int* all_tie, global const y_t* rows, int n_leaves,
                       int n_features, int height, global const double* constants,
                       global const int* ranges, global const long* box_given) {
    double point[MAX_FEATURES], bounds[MAX_HEIGHT][FAN] ALIGNED, keys[LEAF] ALIGNED;
    const Goal goal = {components, parents, given, kept, setting, quota};
    const Leaves leaves = {values, numbers};
    long n_steps = 0;
    for (long first, batch = 1;
         n_steps < most_steps && (first = atom_add(progress, batch)) < n_queries;) {
        const long n_before = n_steps;
        for (long task = first; task < min(first + batch, (long)n_queries); task++) {
            const int place = places[task], row = numbers[place];
#if GROUP == 1
            const long coming = numbers[places[min(task + 4, (long)n_queries - 1)]];
            prefetch(rows + coming * n_features, 1);
#endif
            const Query query =
                query_of(rows + (long)row * n_features, n_features, constants, point);
            Walk walk =
                walk_from_root(boxes, first_rows, all_tie, rows, n_leaves, n_features, height);
            Found found = start(goal, row);
            // The query's own leaf often has all that it needs.
            for (int leaf = place / LEAF; leaf >= 0;
                 leaf = next_wanted_leaf(&walk, bounds, query, point, place / LEAF, goal, &found,
                                         ranges, box_given, keys)) {
                measure_leaf(query, point, n_features, leaves, leaf, keys);
                const double limit = LESSER(limit_of(goal, found), LAST_KEY);
                global const int* others = numbers + (long)leaf * LEAF;
                uint near = candidates(query, keys, limit);
                for (uint rest = STAND_IN ? near : 0; rest; rest &= rest - 1)
                    if (!wants(goal, found, others[lowest_bit(rest)]))
                        near ^= 1u << lowest_bit(rest);
                for (near = confirmed(&walk, query, others, near, limit, keys); near;
                     near &= near - 1) {
                    const int other = others[lowest_bit(near)];
                    if (wants(goal, found, other))
                        visit(goal, &found, other, unclamped(keys[lowest_bit(near)]));
                }
            }
            finish(goal, found);
            n_steps += 1 + walk.n_measured;
        }
        batch = n_steps - n_before < SHORT_BATCH ? min(2 * batch, (long)most_at_once) : 1;
    }
    if (n_steps) atom_add(progress + 1, n_steps);
}
