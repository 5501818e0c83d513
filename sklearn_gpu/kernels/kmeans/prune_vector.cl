// Lloyd's assignment that skips what bounds have decided, after Yinyang k-means.
//
// A row has an upper bound on the distance to its own centre, and for each group a lower bound on
// the distance to its other centres: [panel][upper, then each group's lower][row of the panel].
// They widen by as much as the centres drift. A row needs only the groups that are then within its
// reach. Unless its panel is worth scoring whole, it waits in a queue for a full panel of rows.
// Rows whose centres share a group share a queue, since they need much the same groups.
//
// A work-group takes a sample of its panels first, which always keep bounds. The others do only
// while the work counted on the sample shows that it pays.

#define SAMPLE_STEP 61  // A prime, so that it falls in with few periods of the data.

// Starting to keep bounds costs a pass that skips nothing, so it needs this clear a gain.
#define STARTING_SHARE 0.8f

// Copies the centres to `ordered`, and writes how far at most each one, and each group's, has
// moved. `drifts` goes by label + 1: for rows without a label, its first entry stays infinite.
kernel void measure_drifts(global const y_t* centres, global x_t* ordered, int n_centres,
                           int n_features, global const int* numbers, int group_size, double scale,
                           double blur, global float* drifts, global float* group_drifts) {
    FOR_EACH(group, CEIL_DIV(n_centres, group_size)) {
        float greatest = 0;
        for (long i = group * group_size; i < min((group + 1) * group_size, (long)n_centres); i++) {
            global const y_t* centre = centres + (long)numbers[i] * n_features;
            global x_t* before = ordered + i * n_features;
            const double distance = sqrt(squared_distance(before, centre, n_features)) * scale;
            const float drift = (distance + blur + LEAST_NORM) * (1 + 4 * ROUNDING);
            drifts[numbers[i] + 1] = drift;
            greatest = max(greatest, drift);
            for (int j = 0; j < n_features; j++) before[j] = centre[j];
        }
        group_drifts[group] = greatest;
    }
}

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
enum { QUEUED_UNITS, QUEUED_NORMS, QUEUED_RESIDUALS, QUEUED_PLACES, QUEUED_SLOTS, QUEUED_NUMBERS };

typedef struct {
    global int* words;
    int height;
    uint groups;  // Those that any of its rows needs.
} Queue;

// What a work-group has for one pass. A slot is where a panel's bounds are.
typedef struct {
    Centres centres;
    Panel all;
    long n_rows;
    global const int* groups_by_label;
    global const float *drifts, *group_drifts;
    global int* labels;
    global float *bounds, *scores, *fresh_bounds;
    int n_groups, n_changed;
    long n_scored;      // Pairs of a panel and a group.
    Centres ungrouped;  // The same centres, as one group.
    Costs costs;
    Queue queues[MOST_GROUPS];
} Pass;

ALWAYS_INLINE global float* bounds_in(const Pass* pass, long slot) {
    return pass->bounds + slot * (1 + pass->n_groups) * PANEL;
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
        global float* to = bounds_in(pass, numbers[QUEUED_SLOTS * PANEL + lane]) + row % PANEL;
        global const float* from = pass->fresh_bounds + lane;
        *to = *from;
        FOR_BITS(group, groups) to[(1 + group) * PANEL] = from[(1 + group) * PANEL];
    }
    pass->n_changed += n_changed;
    pass->n_scored += popcount(groups);
    queue->height = queue->groups = 0;
}

ALWAYS_INLINE void enqueue(Queue* queue, const Panel* panel, int lane, int place, int slot,
                           int n_words) {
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
    to[QUEUED_SLOTS * PANEL] = slot;
}

// Widens a panel's bounds, and writes a bit for each group that each lane needs. NaN needs all.
// Returns a bit for each lane that needs any.
ALWAYS_INLINE uint widen(const Pass* pass, global float* bounds, global const int* labels,
                         uint* needs) {
    floats reach[VECTORS];
    ints needed[VECTORS];
    UNROLLED(v, VECTORS) {
        floats drift;
        UNROLLED(lane, LANES) drift[lane] = pass->drifts[labels[v * LANES + lane] + 1];
        const floats upper = (load_lanes(v, bounds) + drift) * (float)(1 + 4 * ROUNDING);
        store_lanes(upper, v, bounds);
        reach[v] = reach_of(upper, blur_in_float(pass->centres.bound));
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
            needed[v] |= !(lower > reach[v]) & bit;
        }
    }
    UNROLLED(v, VECTORS) {
        store_lanes(needed[v], v, (int*)needs);
        needed[v] = needed[v] != 0;
    }
    return lane_bits(needed);
}

// Labels the full panel that starts at row `first`, or queues its undecided rows. Returns the cost.
ALWAYS_INLINE float prune_panel(Pass* pass, long first, int slot) {
    const Panel panel = panel_at(pass->all, first, pass->n_rows, &pass->centres);
    const Costs costs = pass->costs;
    global int* labels = pass->labels + first;
    global float* bounds = bounds_in(pass, slot);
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
            enqueue(queue, &panel, lane, first + lane, slot, pass->centres.n_words);
            if (queue->height == PANEL) serve(pass, queue);
        }
    }
    return PANEL * (costs.widen + costs.read) + min(in_place, queued);
}

// Scores every centre for the panel, and writes its bounds unless they are null.
ALWAYS_INLINE void label_whole(Pass* pass, long first, global float* bounds) {
    const Centres* centres = bounds ? &pass->centres : &pass->ungrouped;
    const Panel panel = panel_at(pass->all, first, pass->n_rows, centres);
    int found[PANEL];
    label_panel(centres, bounds ? ~0u >> (32 - pass->n_groups) : 1, &panel, pass->scores, found,
                bounds);
    pass->n_changed += replace_labels(found, panel.height, pass->labels + first);
    pass->n_scored += pass->n_groups;
}

// `groups_by_label` goes by label + 1. Each work-group has two `records`, which start as zeros:
// whether all its bounds are those of the last pass, and its count of pairs of panel and group.
kernel void assign_undecided(
    global const x_t* rows, long n_rows, global const word_t* words, global const float* units,
    global const float* norms, global const float* residuals, global const y_t* centre_rows,
    int n_centres, global const word_t* centre_words, global const float* centre_units,
    global const float* centre_norms, global const float* extremes, double dot_error, double blur,
    int n_features, int n_words, global const int* numbers, global const int* groups_by_label,
    int group_tiles, global const float* drifts, global const float* group_drifts,
    global float* scratch, long scratch_size, int always_prunes, global float* bounds,
    global long* records, global int* labels, global int* n_changed) {
    const int n_tiles = CEIL_DIV(n_centres, TILE), n_groups = CEIL_DIV(n_tiles, group_tiles);
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    global float* scores = scratch + GROUP_ID * scratch_size;
    Pass pass = {{centre_rows, numbers, centre_words, centre_units, centre_norms, n_centres,
                  group_tiles, n_features, n_words, bound},
                 {words, units, norms, residuals, 0, rows},
                 n_rows,
                 groups_by_label,
                 drifts,
                 group_drifts,
                 labels,
                 bounds,
                 scores,
                 scores + (long)n_tiles * TILE * PANEL,
                 n_groups};
    if (n_groups == 1) pass.centres.numbers = 0;
    pass.ungrouped = pass.centres;
    pass.ungrouped.group_tiles = n_tiles;
    const Costs costs = pass.costs = costs_of(&pass.centres, n_groups);
#pragma nounroll
    for (long group = 0; group < n_groups; group++)
        pass.queues[group].words = (global int*)pass.fresh_bounds +
                                   (1 + n_groups + group * (n_words + QUEUED_NUMBERS)) * PANEL;

    const long start = share_start(CEIL_DIV(n_rows, PANEL));
    const int n_panels = share_stop(CEIL_DIV(n_rows, PANEL)) - start;
    const int n_sampled = CEIL_DIV(n_panels, SAMPLE_STEP);
    const bool had_bounds = records[2 * GROUP_ID];
    const float without = n_sampled * PANEL * (costs.read + costs.label + n_groups * costs.group);
    bool keeps_bounds = true;
    float spent = 0;
    for (int turn = 0; turn < n_panels; turn++) {
        const int later = turn - n_sampled;
        if (later == 0)
            keeps_bounds = always_prunes || spent < (had_bounds ? 1 : STARTING_SHARE) * without;
        const long panel = later < 0 ? turn * SAMPLE_STEP : later + later / (SAMPLE_STEP - 1) + 1;
        const long first = (start + panel) * PANEL;
        if (first + PANEL <= n_rows && (later < 0 || (had_bounds && keeps_bounds)))
            spent += prune_panel(&pass, first, start + turn);
        else
            label_whole(&pass, first, keeps_bounds ? bounds_in(&pass, start + turn) : 0);
    }
#pragma nounroll
    for (int group = 0; group < n_groups; group++)
        if (pass.queues[group].height) serve(&pass, pass.queues + group);
    if (pass.n_changed) atomic_add(n_changed, pass.n_changed);
    records[2 * GROUP_ID] = keeps_bounds;
    records[2 * GROUP_ID + 1] += pass.n_scored;
}
