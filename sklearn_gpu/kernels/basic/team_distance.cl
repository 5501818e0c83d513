// squared_distance by a team of adjacent items, which all get the result.
//
// On CUDA a team is eight threads, one per running sum, so that its loads are adjacent. The order
// of summation, and so every bit, is that of distance.cl.

#ifdef __CUDA_ARCH__
#define TEAM 8
#define TEAM_LANES (0xffu << (ITEM % 32 / TEAM * TEAM))

ALWAYS_INLINE double team_squared_distance(global const x_t* x, global const y_t* y,
                                           int n_features) {
    const int whole = n_features - n_features % TEAM;
    double total = 0;
#pragma unroll 8
    for (int j = ITEM % TEAM; j < whole; j += TEAM) total += squared_gap(x[j], y[j]);
#pragma unroll
    for (int gap = 1; gap < TEAM; gap *= 2) total += __shfl_xor_sync(TEAM_LANES, total, gap);
    for (int j = whole; j < n_features; j++) total += squared_gap(x[j], y[j]);
    return total;
}

// Starts loading the first kibibyte of a row that the team will soon need.
ALWAYS_INLINE void team_prefetch(global const x_t* x, int n_features) {
    const int j = ITEM % TEAM * (128 / sizeof(x_t));
    if (j < n_features) asm volatile("prefetch.global.L2 [%0];" ::"l"(x + j));
}
#else
#define team_prefetch(x, n_features)
#define TEAM 1
#define team_squared_distance squared_distance
#endif

#define TEAM_ID (ITEM / TEAM)
#define N_TEAMS (GROUP / TEAM)
#define LEADS_TEAM (ITEM % TEAM == 0)
