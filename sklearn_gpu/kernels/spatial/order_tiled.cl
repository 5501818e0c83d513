// Halves all the nodes of a level by sorting each, with a bitonic network.
//
// Runs are merged into ones of twice the length. A merge's first step compares each key with its
// mirror image, and the later steps with keys ever closer. Every step puts the lesser key first, so
// the missing keys of the last node count as infinite, and never move.
//   SORT_TILE  keys that a group sorts in local memory

kernel void choose_axes(global const y_t* rows, long n_rows, int n_features, long node_size,
                        global const ulong* keys, global int* axes, global double* origins) {
    FOR_EACH(node, CEIL_DIV(n_rows, node_size)) {
        global const ulong* own = keys + node * node_size;
        const long n_keys = min(node_size, n_rows - node * node_size);
        const int axis = widest_axis(rows, n_features, own, n_keys, node_size);
        axes[node] = axis;
        origins[node] = READ_VALUE(rows, row_of(own[n_keys / 2]) * n_features + axis);
    }
}

kernel void make_keys(global const y_t* rows, long n_rows, int n_features, int node_bits,
                      global const int* axes, global const double* origins, global ulong* keys) {
    FOR_EACH(i, n_rows) {
        const long node = i >> node_bits;
        keys[i] = key_along(rows + axes[node], n_features, origins[node], row_of(keys[i]));
    }
}

ALWAYS_INLINE uint first_of(uint pair, uint step) { return 2 * pair - (pair & (step - 1)); }
ALWAYS_INLINE uint partner_of(uint first, uint step, uint run) {
    return first ^ (step == run ? 2 * step - 1 : step);
}

// One step in merging runs of that length.
kernel void merge_step(global ulong* keys, long n_rows, long n_pairs, uint run, uint step) {
    FOR_EACH(pair, n_pairs) {
        const uint first = first_of(pair, step), second = partner_of(first, step, run);
        if (second >= n_rows) continue;
        const ulong a = keys[first], b = keys[second];
        if (a < b) continue;
        keys[first] = b;
        keys[second] = a;
    }
}

// The steps that stay within a tile, in merging runs of first_run, and so on up to last_run.
kernel void merge_tiles(global ulong* keys, long n_rows, uint first_run, uint last_run) {
    local ulong tile[SORT_TILE];
    const long start = GROUP_ID * SORT_TILE;
    for (int i = ITEM; i < SORT_TILE; i += GROUP)
        tile[i] = start + i < n_rows ? keys[start + i] : ~(ulong)0;
    for (uint run = first_run; run <= last_run; run *= 2)
        for (uint step = min(run, (uint)SORT_TILE / 2); step > 0; step /= 2) {
            sync_group();
            for (int pair = ITEM; pair < SORT_TILE / 2; pair += GROUP) {
                const uint first = first_of(pair, step), second = partner_of(first, step, run);
                const ulong a = tile[first], b = tile[second];
                tile[first] = min(a, b);
                tile[second] = max(a, b);
            }
        }
    sync_group();
    for (int i = ITEM; i < SORT_TILE && start + i < n_rows; i += GROUP) keys[start + i] = tile[i];
}
