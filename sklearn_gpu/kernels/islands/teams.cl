// Sharing a row among the items of a team, as team_distance.cl has them.

#define TEAM_RANK (ITEM % TEAM)
#define FOR_EACH_TEAM(i, n) \
    for (long i = GROUP_ID * N_TEAMS + TEAM_ID; i < (n); i += N_GROUPS * N_TEAMS)

#if TEAM > 1
#define ADD_OVER_TEAM(sum) \
    for (int gap = 1; gap < TEAM; gap *= 2) sum += __shfl_xor_sync(TEAM_LANES, sum, gap)
#else
#define ADD_OVER_TEAM(sum)
#endif
