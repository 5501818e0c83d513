// What the two portable forms of labelling share. They rank centres by rough distances.
//
// A row's *lead* is at most how much farther than its own centre any other is, with float64's
// rounding taken off. While it is positive, the label stands. docs/exactness.md has the proof.

#define ROUGH_ROUNDING (sizeof(x_t) == 4 ? 0x1p-23 : 0x1p-52)
#define LEAST_NORMAL (sizeof(x_t) == 4 ? 0x1p-126 : 0x1p-1022)
#define GREATEST_ROUGH (sizeof(x_t) == 4 ? 0x1p127 : 0x1p1023)
#define SPARE 0x1p-20
#define BLUR 0x1p-120

ALWAYS_INLINE void begin_labelling(Problem p) {}

// Writes how far at most each of these centres has just drifted.
ALWAYS_INLINE void follow_centres(Problem p, Range clusters) {
    FOR_ITEMS(cluster, clusters.start, clusters.stop) {
        const double squared =
            sum_in_turn(ARRAY(p, double, SHIFTS) + cluster * p.n_features, p.n_features);
        ARRAY(p, float, OF_CENTRES)[cluster] = sqrt(squared) * (1 + 4 * SPARE) + BLUR;
    }
}

ALWAYS_INLINE float greatest_drift(Problem p) {
    float greatest = 0;
    for (int i = 0; i < p.n_clusters; i++)
        greatest = fmax(greatest, ARRAY(p, float, OF_CENTRES)[i]);
    return greatest;
}

// Shrinks a row's lead by the last drifts, and tells whether any is left.
ALWAYS_INLINE bool still_leads(Problem p, long row, float greatest_drift) {
    global float* lead = ARRAY(p, float, OF_ROWS) + row;
    const float drifts = ARRAY(p, float, OF_CENTRES)[p.labels[row]] + greatest_drift;
    return (*lead = (*lead - drifts) * (float)(1 - SPARE)) > (float)BLUR;
}

static __attribute__((noinline)) int nearest_in_float64(global const x_t* row,
                                                        global const x_t* centres, int n_clusters,
                                                        int n_features) {
    double least = INFINITY;
    int label = 0;
    for (long i = 0; i < n_clusters; i++) {
        const double distance = squared_distance(row, centres + i * n_features, n_features);
        if (distance < least) least = distance, label = i;
    }
    return label;
}

// Labels a row, given its two least rough distances. Tells whether that is a change.
ALWAYS_INLINE bool relabel(Problem p, long row, double least, double second, int label) {
    const double error = (p.n_features + 16) * ROUGH_ROUNDING, lost = p.n_features * LEAST_NORMAL;
    const double others = (second < GREATEST_ROUGH ? second : GREATEST_ROUGH) - lost;
    const double lead = sqrt(others > 0 ? others : 0) * (1 - error - SPARE) -
                        sqrt(least + lost) * (1 + error + 2 * SPARE);
    if (!(lead > 0))
        label = nearest_in_float64(row_of(p, row), p.centres, p.n_clusters, p.n_features);
    ARRAY(p, float, OF_ROWS)[row] = lead < 0x1p100 ? lead : 0x1p100;
    return replace_label(p, row, label);
}
