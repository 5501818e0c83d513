// How far a GPU's centres have moved, and what its next assignment will do about that.
//   N_OPTIONS  sizes of the set of fast centres, each half the last

#define MIN_RESIDENT_GROUPS 4
#define OUTWARD (4 * ROUNDING)

// A run's int32 state. The first three pairs are the counts of a ScoreRecord.
#define FAST_PASS 0
#define LISTED_PASS 2
#define WHOLE_PASS 4
#define HAS_BOUNDS 6
#define FORECASTS 7  // For each option, the sampled rows that it would leave in doubt.

ALWAYS_INLINE float rounded_up(double value) { return value * (1 + OUTWARD); }
ALWAYS_INLINE float rounded_down(double value) { return value > 0 ? value * (1 - OUTWARD) : 0; }

// A bound needs no fixed order of summation, so a team reads aligned float32 rows by 128 bytes.
// Each gap is then rounded once, which `rounded_up` covers.
ALWAYS_INLINE double nearly_squared_distance(global const x_t* one, global const y_t* other,
                                             int n_features) {
#ifdef __CUDA_ARCH__
    if (sizeof(x_t) == 4 && ((ulong)one | (ulong)other | 4 * n_features) % 16 == 0) {
        double total = 0;
#pragma unroll 4
        for (int j = ITEM % TEAM; j < n_features / 4; j += TEAM) {
            const float4 x = ((const float4*)one)[j], y = ((const float4*)other)[j];
            const double gaps[4] = {x.x - y.x, x.y - y.y, x.z - y.z, x.w - y.w};
            UNROLLED(i, 4) total = fma(gaps[i], gaps[i], total);
        }
        for (int gap = 1; gap < TEAM; gap *= 2) total += __shfl_xor_sync(TEAM_LANES, total, gap);
        return total;
    }
#endif
    return team_squared_distance(one, other, n_features);
}

// At least the distance, in the frame's units. All of a team call it.
ALWAYS_INLINE float measured(global const x_t* one, global const y_t* other, int n_features,
                             double scale, double blur) {
    const double key = nearly_squared_distance(one, other, n_features);
    return rounded_up(sqrt(key) * scale * (1 + (n_features + 8) * 0x1p-50) + blur + LEAST_NORM);
}

// Writes how far each centre is from `previous`. No bound covers a centre that the last pass hid as
// a copy, so its drift is infinite.
kernel void measure_drifts(global const y_t* centres, long n_centres, int n_features,
                           global const float* norms, double scale, double blur,
                           global const x_t* previous, global int* was_hidden,
                           global float* drifts) {
    for (long i = share_start(n_centres) + TEAM_ID; i < share_stop(n_centres); i += N_TEAMS) {
        const float drift =
            measured(previous + i * n_features, centres + i * n_features, n_features, scale, blur);
        if (!LEADS_TEAM) continue;
        drifts[i] = was_hidden[i] ? INFINITY : drift;
        was_hidden[i] = isnan(norms[i]);
    }
}

// Lists the centres, fastest first. A group counts those ahead of one.
kernel void sort_by_drift(global const float* drifts, long n_centres, global int* order) {
    local int n_ahead;
    for (long own = share_start(n_centres); own < share_stop(n_centres); own++) {
        if (ITEM == 0) n_ahead = 0;
        sync_group();
        const float drift = drifts[own];
        int count = 0;
        for (long other = ITEM; other < n_centres; other += GROUP)
            count += (drifts[other] > drift) | ((drifts[other] == drift) & (other < own));
        if (count) atomic_add(&n_ahead, count);
        sync_group();
        if (ITEM == 0) order[n_ahead] = own;
    }
}

ALWAYS_INLINE int n_fast_in(int option, int most_fast) {
    return min(most_fast, CEIL_DIV(max(most_fast >> option, 1), TILE) * TILE);
}

ALWAYS_INLINE float slow_drift(global const float* drifts, global const int* order, int n_fast,
                               int n_centres) {
    return n_fast < n_centres ? drifts[order[n_fast]] : 0;
}

// Counts the sampled rows that the slow centres alone would leave in doubt.
kernel void forecast_doubt(global const x_t* rows, long n_rows, long n_sampled,
                           global const y_t* centres, int n_centres, int n_features, double scale,
                           double blur, global const int* labels, global const float* lowers,
                           global const float* drifts, global const int* order, int most_fast,
                           global int* state) {
    if (!state[HAS_BOUNDS]) return;
    for (long i = share_start(n_sampled) + TEAM_ID; i < share_stop(n_sampled); i += N_TEAMS) {
        const long row = i * n_rows / n_sampled;
        const float upper =
            measured(rows + row * n_features, centres + (long)labels[row] * n_features, n_features,
                     scale, blur);
        for (int option = ITEM % TEAM; option < N_OPTIONS; option += TEAM) {
            const float drift = slow_drift(drifts, order, n_fast_in(option, most_fast), n_centres);
            if (!(lowers[row] - drift > upper)) atomic_inc(state + FORECASTS + option);
        }
    }
}

// Takes the cheapest option, or all rows and centres unless it costs less than `most_cost`. Costs
// are in centres that every row meets: `following` its bounds, and `doubt` if that remains.
kernel void choose_passes(int n_rows, int n_sampled, int n_centres, int most_fast, float following,
                          float doubt, float most_cost, global int* state) {
    if (ITEM) return;
    int n_fast = 0;
    for (int option = 0; option < N_OPTIONS; option++) {
        const int size = n_fast_in(option, most_fast);
        const float cost = size + following + doubt * state[FORECASTS + option] / n_sampled;
        state[FORECASTS + option] = 0;
        if (!state[HAS_BOUNDS] || cost >= most_cost) continue;
        n_fast = size;
        most_cost = cost;
    }
    state[FAST_PASS] = n_fast ? n_rows : 0;
    state[FAST_PASS + 1] = n_fast ? n_fast : most_fast;
    state[LISTED_PASS] = 0;
    state[WHOLE_PASS] = n_fast ? 0 : n_rows;
    state[LISTED_PASS + 1] = state[WHOLE_PASS + 1] = n_centres;
    state[HAS_BOUNDS] = 1;
}
