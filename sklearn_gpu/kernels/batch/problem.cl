// One problem of a batch, and a work-group's part of it. `problems.py` lays the memory out.

typedef struct {
    int bottom, n_limbs, marker_exponent;
} Format;

typedef struct {
    double tolerance, inertia;
    double scale;          // Brings the rows and the centres within float16.
    double first_uniform;  // It draws the first centre by weight, if `first_row` is negative.
    long last_step;        // Of Lloyd's algorithm, or 0 if the problem is set aside.
    Format weighted, plain;
    int seeding_exponent;  // The greatest weight for seeding lies just below this power of two.
    int n_changed, n_open, n_found, first_row, winner;
} State;

// The tuple `sizes`. The strides are those from one problem to the next.
enum {
    N_PROBLEMS,
    N_ROWS,
    N_FEATURES,
    N_CLUSTERS,
    N_TRIALS,
    ROWS_STRIDE,
    WEIGHTS_STRIDE,
    N_WEIGHTS,
    WORK_STRIDE
};

// The tuple `places`: where each array starts in a problem's work memory.
enum {
    SUMS,
    CLUSTER_WEIGHTS,
    SHIFTS,
    DISTANCES,
    COUNTED,
    MARKS,
    CHUNK_TOTALS,
    MEAN_SUMS,
    MEAN,
    MASKS,
    TOTALS,
    TRIAL_VALUES,
    TRIAL_PAIRS,
    OF_ROWS,
    OF_CENTRES,
    OF_FEATURES
};

// The scalings of the weights.
enum { AS_GIVEN, FOR_SUMS, FOR_SEEDING };

typedef struct {
    global const x_t* rows;
    global const double* weights;
    global x_t* centres;
    global int* labels;
    global State* state;
    global long* work;
    const long* places;
    long number, n_rows, n_weights;
    int n_features, n_clusters, n_trials, part, n_parts;
} Problem;

#define ARRAY(p, type, place) ((global type*)((p).work + (p).places[place]))

ALWAYS_INLINE Problem problem_of(long task, int n_parts, global const x_t* rows,
                                 global const double* weights, global x_t* centres,
                                 global int* labels, global long* states, global long* work,
                                 const long* sizes, const long* places) {
    const long i = task / n_parts;
    const Problem p = {rows + i * sizes[ROWS_STRIDE],
                       weights + i * sizes[WEIGHTS_STRIDE],
                       centres + i * sizes[N_CLUSTERS] * sizes[N_FEATURES],
                       labels + i * sizes[N_ROWS],
                       (global State*)states + i,
                       work + i * sizes[WORK_STRIDE],
                       places,
                       i,
                       sizes[N_ROWS],
                       sizes[N_WEIGHTS],
                       (int)sizes[N_FEATURES],
                       (int)sizes[N_CLUSTERS],
                       (int)sizes[N_TRIALS],
                       (int)(task % n_parts),
                       n_parts};
    return p;
}

// The heads of a stage's two loops. They read its parameters.
#define PROBLEM_OF(task) \
    problem_of(task, n_parts, rows, weights, centres, labels, states, work, sizes, places)
#if GROUP == 1
#define FOR_OWN_TASKS(task) for (long task = GROUP_ID; task < sizes[N_PROBLEMS]; task += N_GROUPS)
#define FOR_STEPS(step) for (long step = first_step; step < stop_step; step++)
#define SKIP_STEPS break
#else
#define FOR_OWN_TASKS(task) const long task = GROUP_ID;
#define FOR_STEPS(step) const long step = first_step;
#define SKIP_STEPS return
#endif

typedef struct {
    long start, stop;
} Range;

// This group's part of `count` things, which it takes in whole runs of `multiple`.
ALWAYS_INLINE Range own_range(Problem p, long count, int multiple) {
    const long size = CEIL_DIV(CEIL_DIV(count, multiple), p.n_parts) * multiple;
    const Range own = {min(p.part * size, count), min((p.part + 1) * size, count)};
    return own;
}

ALWAYS_INLINE Range own_rows(Problem p) { return own_range(p, p.n_rows, BLOCK); }

#define FOR_ITEMS(i, start, stop) for (long i = (start) + ITEM; i < (stop); i += GROUP)

ALWAYS_INLINE global const double* weights_of(Problem p, int scaling) {
    return p.weights + scaling * p.n_weights;
}

ALWAYS_INLINE bool is_set_aside(Problem p) { return p.state->last_step == 0; }

ALWAYS_INLINE long weight_stride(Problem p) { return p.n_weights > 1; }

ALWAYS_INLINE global const x_t* row_of(Problem p, long row) { return p.rows + row * p.n_features; }

ALWAYS_INLINE global x_t* centre_of(Problem p, long label) {
    return p.centres + label * p.n_features;
}

// Tells whether that is a change.
ALWAYS_INLINE bool replace_label(Problem p, long row, int label) {
    const bool is_changed = p.labels[row] != label;
    p.labels[row] = label;
    return is_changed;
}
