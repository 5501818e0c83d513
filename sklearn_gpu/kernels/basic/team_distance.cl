// squared_distance by a team of adjacent items, which all get the result. After direction.cl, the
// same for its functions.
//
// On CUDA a team is eight threads, one per running sum, so that its loads are adjacent. The order
// of summation, and so every bit, is that of distance.cl.

#ifdef __CUDA_ARCH__
#define TEAM 8
#define TEAM_LANES (0xffu << (ITEM % 32 / TEAM * TEAM))
#define sync_team() __syncwarp(TEAM_LANES)

ALWAYS_INLINE double team_squared_distance(global const x_t* x, global const y_t* y,
                                           int n_features) {
    const int whole = n_features - n_features % TEAM;
    double total = 0;
#pragma unroll 8
    for (int j = ITEM % TEAM; j < whole; j += TEAM)
        total += squared_gap(READ_VALUE(x, j), READ_VALUE(y, j));
#pragma unroll
    for (int gap = 1; gap < TEAM; gap *= 2) total += __shfl_xor_sync(TEAM_LANES, total, gap);
    for (int j = whole; j < n_features; j++)
        total += squared_gap(READ_VALUE(x, j), READ_VALUE(y, j));
    return total;
}

// Starts loading the first kibibyte of a row that the team will soon need.
ALWAYS_INLINE void team_prefetch(global const x_t* x, int n_features) {
    const int j = ITEM % TEAM * (128 / sizeof(x_t));
    if (j < n_features) asm volatile("prefetch.global.L2 [%0];" ::"l"(x + j));
}

#ifdef KEY_WITHOUT_DIRECTION
#define TEAM_ADD_UP(total, TERM)                                                                  \
    {                                                                                             \
        const int whole = n_features - n_features % TEAM;                                         \
        total = 0;                                                                                \
        _Pragma("unroll 8") for (int j = ITEM % TEAM; j < whole; j += TEAM) {                     \
            total += TERM(VALUE_AT);                                                              \
        }                                                                                         \
        for (int gap = 1; gap < TEAM; gap *= 2) total += __shfl_xor_sync(TEAM_LANES, total, gap); \
        for (int j = whole; j < n_features; j++) total += TERM(VALUE_AT);                         \
    }
DEFINE_DIRECTION_OF(team_direction_of_x, x_t, TEAM_ADD_UP)
DEFINE_DIRECTION_OF(team_direction_of_y, y_t, TEAM_ADD_UP)

ALWAYS_INLINE double team_key_from(Direction of_x, global const x_t* x, global const y_t* y,
                                   int n_features) {
    if (!DIRECTIONS) return team_squared_distance(x, y, n_features);
    const Direction of_y = team_direction_of_y(y, n_features);
    double product;
    TEAM_ADD_UP(product, PRODUCT_TERM)
    return key_of_products(product, of_x.squared_length * of_y.squared_length);
}

ALWAYS_INLINE double team_pair_key(global const x_t* x, global const y_t* y, int n_features) {
    return team_key_from(team_direction_of_x(x, n_features), x, y, n_features);
}
#endif
#else
#define team_prefetch(x, n_features)
#define TEAM 1
#define sync_team()
#define team_squared_distance squared_distance
#define team_direction_of_x direction_of_x
#define team_direction_of_y direction_of_y
#define team_key_from key_from
#define team_pair_key pair_key
#endif

#define TEAM_ID (ITEM / TEAM)
#define N_TEAMS (GROUP / TEAM)
#define LEADS_TEAM (ITEM % TEAM == 0)
