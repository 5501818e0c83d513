// Sorts the visits by block, and writes the schedules of tasks.cl. A group takes a phase.

// Replaces n counts by the sums of those before each, and appends the total.
ALWAYS_INLINE void accumulate(local long* counts, int n) {
    sync_group();
    if (ITEM == 0) {
        long total = 0;
        for (int i = 0; i <= n; i++) {
            const long count = i < n ? counts[i] : 0;
            counts[i] = total;
            total += count;
        }
    }
    sync_group();
}

kernel void schedule_tasks(global const int* tallies, global const int* starts, int n_blocks,
                           int shift, int n_wanted, global int* visit_starts,
                           global int* schedules) {
    local long sums[MOST_BLOCKS + 1];
    local int n_panels[MOST_BLOCKS], n_tiles[MOST_BLOCKS];
    for (int block = ITEM; block < n_blocks; block += GROUP) sums[block] = tallies[block];
    accumulate(sums, n_blocks);
    for (int block = ITEM; block <= n_blocks; block += GROUP) {
        if (GROUP_ID == 0) visit_starts[block] = sums[block];
        if (block == n_blocks) break;
        const Range visits = {(int)sums[block], (int)sums[block + 1]}, panels = panels_of(visits);
        const Range tiles =
            tiles_in_phase(range_of(starts, block), block, GROUP_ID, N_GROUPS, shift);
        n_panels[block] = panels.stop - panels.start;
        n_tiles[block] = tiles.stop - tiles.start;
    }
    sync_group();
    for (int block = ITEM; block < n_blocks; block += GROUP)
        sums[block] = (long)n_panels[block] * n_tiles[block];
    accumulate(sums, n_blocks);
    const int length = min(sums[n_blocks] / n_wanted + 1, (long)INT_MAX / PANEL);
    sync_group();
    for (int block = ITEM; block < n_blocks; block += GROUP)
        sums[block] = n_panels[block] * CEIL_DIV(n_tiles[block], length);
    accumulate(sums, n_blocks);
    global int* schedule = schedules + GROUP_ID * (n_blocks + 2);
    for (int block = ITEM; block <= n_blocks; block += GROUP) schedule[block] = sums[block];
    if (ITEM == 0) schedule[n_blocks + 1] = length;
}
