// Which blocks a query visits. A group takes a query. docs/exactness.md has the proof.
//   IS_NARROW  whether an item measures a pair alone, since a team would have little to share

#if IS_NARROW
#define SHARERS 1
#define shared_direction direction_of_x
#define shared_key key_from
#else
#define SHARERS TEAM
#define shared_direction team_direction_of_x
#define shared_key team_key_from
#endif
#define FOR_EACH_PAIR(i, n) for (int i = ITEM / SHARERS; i < (n); i += GROUP / SHARERS)

ALWAYS_INLINE void measure_centres(global const x_t* query, global const y_t* rows, int n_features,
                                   global const int* centres, int n_blocks, local double* gaps) {
    const Direction direction = shared_direction(query, n_features);
    sync_group();
    FOR_EACH_PAIR(block, n_blocks) {
        const double key =
            shared_key(direction, query, rows + (long)centres[block] * n_features, n_features);
        if (ITEM % SHARERS == 0) gaps[block] = sqrt(key);
    }
    sync_group();
}

// Lists the blocks that may hold a row within `cutoff`. `tallies` counts each block's visits, and
// then all of them. A cutoff of NaN visits nothing.
ALWAYS_INLINE void list_visits(long query, double cutoff, local const double* gaps,
                               global const double* radii, global const int* starts, int n_blocks,
                               int n_features, double blur, global int* tallies,
                               global int* visits) {
    const double growth = 1 + (n_features + 8) * 0x1p-50;
    for (int block = ITEM; block < n_blocks; block += GROUP) {
        if (starts[block] == starts[block + 1]) continue;
        if (!(gaps[block] <= (cutoff + radii[block] + 3 * blur) * growth)) continue;
        global int* visit = visits + 3 * (long)atomic_inc(tallies + n_blocks);
        visit[0] = query;
        visit[1] = block;
        visit[2] = atomic_inc(tallies + block);
    }
}
