// Lloyd's assignment that skips what bounds have decided, after Yinyang k-means.
//
// A row has an upper bound on the distance to its own centre, and for each group a lower bound on
// the distance to its other centres: [panel][upper, then each group's lower][row of the panel].
// They widen by as much as the centres drift. A row needs only the groups whose lower bounds are
// then within the cutoff for its upper one. Unless its panel is worth scoring whole, it waits in a
// queue for a full panel of rows.
// Rows whose centres share a group share a queue, since they need much the same groups.
//
// A sample of a work-group's panels always keeps bounds. The others do only while the work counted
// on the sample shows that it pays.

#define SAMPLE_STEP 61  // A prime, so that it falls in with few periods of the data.

// Starting to keep bounds costs a pass that skips nothing, so it needs a clear gain. With a clearer
// one, it doesn't wait for the whole sample.
#define STARTING_SHARE 0.8f
#define EARLY_SHARE 0.6f
#define EARLY_SAMPLE 4

// Rough cycles for each row. They steer the work, and change no result.
typedef struct {
    float group, read, label, queue, widen;
} Costs;

ALWAYS_INLINE Costs costs_of(const Centres* centres, int n_groups) {
    const float n_words = centres->n_words, n_tiles = CEIL_DIV(centres->count, TILE);
    const Costs costs = {.group = n_tiles / n_groups * TILE * (n_words + 6) / (2 * LANES),
                         .read = n_words,
                         .label = 14,
                         .queue = n_words + 45,
                         .widen = 8 + 2 * n_groups};
    return costs;
}

// The rows of a queue are a panel of words, and after it these panels.
enum { QUEUED_UNITS, QUEUED_NORMS, QUEUED_RESIDUALS, QUEUED_PLACES, QUEUED_NUMBERS };

typedef struct {
    global int* words;
    int height;
    uint groups;  // Those that any of its rows needs.
} Queue;

// What a work-group has for one pass.
typedef struct {
    Centres centres, ungrouped;
    Panel all;
    long n_rows;
    global const int* groups_by_label;
    global const float *drifts, *group_drifts;
    global int* labels;
    global float *bounds, *scores, *fresh_bounds;
    int n_groups, n_changed;
    long n_scored;  // Pairs of a panel and a group.
    Costs costs;
    Queue queues[MOST_GROUPS];
} Pass;

ALWAYS_INLINE global float* bounds_from(const Pass* pass, long first) {
    return pass->bounds + first * (1 + pass->n_groups);
}

// Labels the rows of a queue, and empties it.
__attribute__((noinline)) static void serve(Pass* pass, Queue* queue) {
    global const int* numbers = queue->words + (long)pass->centres.n_words * PANEL;
    global const float* reals = (global const float*)numbers;
    const Panel panel = {queue->words,
                         reals + QUEUED_UNITS * PANEL,
                         reals + QUEUED_NORMS * PANEL,
                         reals + QUEUED_RESIDUALS * PANEL,
                         numbers + QUEUED_PLACES * PANEL,
                         pass->all.rows,
                         queue->height};
    const uint groups = queue->groups;
    int found[PANEL], n_changed = 0;
    label_panel(&pass->centres, groups, &panel, pass->scores, found, pass->fresh_bounds);
#pragma nounroll
    for (int lane = 0; lane < panel.height; lane++) {
        const uint row = panel.places[lane];
        n_changed += pass->labels[row] != found[lane];
        pass->labels[row] = found[lane];
        global float* to = bounds_from(pass, row - row % PANEL) + row % PANEL;
        global const float* from = pass->fresh_bounds + lane;
        *to = *from;
        FOR_BITS(group, groups) to[(1 + group) * PANEL] = from[(1 + group) * PANEL];
    }
    pass->n_changed += n_changed;
    pass->n_scored += popcount(groups);
    queue->height = queue->groups = 0;
}

ALWAYS_INLINE void enqueue(Queue* queue, const Panel* panel, int lane, int place, int n_words) {
    global int* to = queue->words + queue->height++;
    global const int* from = panel->words + lane;
    long word = 0;
#pragma nounroll
    for (; word + 2 <= n_words; word += 2)
        UNROLLED(i, 2) to[(word + i) * PANEL] = from[(word + i) * PANEL];
    if (word < n_words) to[word * PANEL] = from[word * PANEL];
    to += (long)n_words * PANEL;
    to[QUEUED_UNITS * PANEL] = as_int(panel->units[lane]);
    to[QUEUED_NORMS * PANEL] = as_int(panel->norms[lane]);
    to[QUEUED_RESIDUALS * PANEL] = as_int(panel->residuals[lane]);
    to[QUEUED_PLACES * PANEL] = place;
}

// Widens a panel's bounds, and writes a bit for each group that each lane needs. NaN needs all.
// Returns a bit for each lane that needs any.
ALWAYS_INLINE uint widen(const Pass* pass, global float* bounds, global const int* labels,
                         uint* needs) {
    floats cutoff[VECTORS];
    ints needed[VECTORS];
    UNROLLED(v, VECTORS) {
        floats drift;
        UNROLLED(lane, LANES) drift[lane] = pass->drifts[labels[v * LANES + lane] + 1];
        const floats upper = (load_lanes(v, bounds) + drift) * (float)(1 + 4 * ROUNDING);
        store_lanes(upper, v, bounds);
        cutoff[v] = cutoff_for(upper, blur_in_float(pass->centres.bound));
        needed[v] = 0;
    }
    const int n_groups = pass->n_groups;
    global const float* group_drifts = pass->group_drifts;
    ints bit = 1;
#pragma nounroll
    for (int group = 0; group < n_groups; group++, bit += bit) {
        global float* lowers = bounds + (1 + group) * PANEL;
        const float drift = group_drifts[group];
        UNROLLED(v, VECTORS) {
            __builtin_prefetch(lowers + 1024 + v * LANES);
            const floats lower = (load_lanes(v, lowers) - drift) * (float)(1 - 4 * ROUNDING);
            store_lanes(lower, v, lowers);
            needed[v] |= !(lower > cutoff[v]) & bit;
        }
    }
    UNROLLED(v, VECTORS) {
        store_lanes(needed[v], v, (int*)needs);
        needed[v] = needed[v] != 0;
    }
    return lane_bits(needed);
}

// Labels the full panel that starts at row `first`, or queues its undecided rows. Returns the cost.
ALWAYS_INLINE float prune_panel(Pass* pass, long first) {
    const Panel panel = panel_at(pass->all, first, pass->n_rows, &pass->centres);
    const Costs costs = pass->costs;
    global int* labels = pass->labels + first;
    global float* bounds = bounds_from(pass, first);
    uint needs[PANEL];
    const uint undecided = widen(pass, bounds, labels, needs);
    if (!undecided) return PANEL * costs.widen;

    // A row that is scored needs its own centre's group too.
    int own[PANEL];
    uint whole = 0, n_pairs = 0;
    UNROLLED(lane, PANEL) {
        own[lane] = pass->groups_by_label[labels[lane] + 1];
        n_pairs += popcount(needs[lane]);
        needs[lane] |= 1u << own[lane];
        whole |= needs[lane];
    }
    // In a queue, the others' needs about double a row's.
    const uint n_undecided = popcount(undecided);
    const float queued =
        n_undecided * (costs.queue + costs.label) +
        min(2 * n_pairs + n_undecided, n_undecided * popcount(whole)) * costs.group;
    const float in_place = PANEL * (costs.label + popcount(whole) * costs.group);
    if (in_place <= queued) {
        int found[PANEL];
        label_panel(&pass->centres, whole, &panel, pass->scores, found, bounds);
        pass->n_changed += replace_labels(found, PANEL, labels);
        pass->n_scored += popcount(whole);
    } else {
        FOR_BITS(lane, undecided) {
            Queue* queue = pass->queues + own[lane];
            queue->groups |= needs[lane];
            enqueue(queue, &panel, lane, first + lane, pass->centres.n_words);
            if (queue->height == PANEL) serve(pass, queue);
        }
    }
    return PANEL * (costs.widen + costs.read) + min(in_place, queued);
}

// Scores every centre for the panel.
ALWAYS_INLINE void label_whole(Pass* pass, long first, bool writes_bounds) {
    const Centres* centres = writes_bounds ? &pass->centres : &pass->ungrouped;
    const uint groups = writes_bounds ? ~0u >> (32 - pass->n_groups) : 1;
    const Panel panel = panel_at(pass->all, first, pass->n_rows, centres);
    int found[PANEL];
    label_panel(centres, groups, &panel, pass->scores, found,
                writes_bounds ? bounds_from(pass, first) : 0);
    pass->n_changed += replace_labels(found, panel.height, pass->labels + first);
    pass->n_scored += pass->n_groups;
}

// Labels a work-group's panels. Its `state` is 0 if only the sample keeps bounds. Otherwise all do,
// and the last pass wrote them from panel number `state - 1` on. Returns the next pass's state.
ALWAYS_INLINE long label_share(Pass* pass, long state, bool always_prunes) {
    const long n_panels = CEIL_DIV(pass->n_rows, PANEL), start = share_start(n_panels),
               stop = share_stop(n_panels);
    const long known_from = state ? state - 1 : stop;
    long written_from = state || always_prunes ? start : stop;
    const Costs costs = pass->costs;
    const float unpruned = PANEL * (costs.read + costs.label + pass->n_groups * costs.group);
    float spent = 0;
    int n_sampled = 0;
    for (long panel = start; panel < stop; panel++) {
        const bool is_sampled = panel == start + (long)n_sampled * SAMPLE_STEP;
        if ((panel + 1) * PANEL > pass->n_rows || !(is_sampled || panel >= known_from)) {
            label_whole(pass, panel * PANEL, panel >= written_from);
            continue;
        }
        const float cost = prune_panel(pass, panel * PANEL);
        if (!is_sampled) continue;
        spent += cost;
        if (++n_sampled >= EARLY_SAMPLE && spent < EARLY_SHARE * n_sampled * unpruned)
            written_from = min(written_from, panel);
    }
    const float share = written_from < stop ? 1 : STARTING_SHARE;
    return always_prunes || spent < share * n_sampled * unpruned ? written_from + 1 : 0;
}

// `groups_by_label` goes by label + 1. Each work-group has two `records`, which start as zeros: its
// state, and its count of pairs of a panel and a group.
kernel void assign_undecided(
    global const x_t* rows, long n_rows, global const word_t* words, global const float* units,
    global const float* norms, global const float* residuals, global const y_t* centre_rows,
    int n_centres, global const word_t* centre_words, global const float* centre_units,
    global const float* centre_norms, global const float* extremes, double dot_error, double blur,
    int n_features, int n_words, global const word_t* grouped_words,
    global const float* grouped_units, global const float* grouped_norms, global const int* numbers,
    global const int* groups_by_label, int group_tiles, global const float* drifts,
    global const float* group_drifts, global float* scratch, long scratch_size, int always_prunes,
    global float* bounds, global long* records, global int* labels, global int* n_changed) {
    const int n_tiles = CEIL_DIV(n_centres, TILE), n_groups = CEIL_DIV(n_tiles, group_tiles);
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    global float* scores = scratch + GROUP_ID * scratch_size;
    Pass pass = {
        .centres = {centre_rows, numbers, grouped_words, grouped_units, grouped_norms, n_centres,
                    group_tiles, n_features, n_words, bound},
        .ungrouped = {centre_rows, 0, centre_words, centre_units, centre_norms, n_centres, n_tiles,
                      n_features, n_words, bound},
        .all = {words, units, norms, residuals, 0, rows},
        .n_rows = n_rows,
        .groups_by_label = groups_by_label,
        .drifts = drifts,
        .group_drifts = group_drifts,
        .labels = labels,
        .bounds = bounds,
        .scores = scores,
        .fresh_bounds = scores + (long)n_tiles * TILE * PANEL,
        .n_groups = n_groups,
    };
    pass.costs = costs_of(&pass.centres, n_groups);
    global int* queued = (global int*)pass.fresh_bounds + (1 + n_groups) * PANEL;
#pragma nounroll
    for (long group = 0; group < n_groups; group++)
        pass.queues[group].words = queued + group * (n_words + QUEUED_NUMBERS) * PANEL;

    records[2 * GROUP_ID] = label_share(&pass, records[2 * GROUP_ID], always_prunes);
#pragma nounroll
    for (int group = 0; group < n_groups; group++)
        if (pass.queues[group].height) serve(&pass, pass.queues + group);
    if (pass.n_changed) atomic_add(n_changed, pass.n_changed);
    records[2 * GROUP_ID + 1] += pass.n_scored;
}
