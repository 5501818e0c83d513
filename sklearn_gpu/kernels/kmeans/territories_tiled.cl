// Finds the trials that may win each row, and the panels that are still worth screening.

// With no more pairs than this, their float64 distances cost less than the panel's screening.
#define FEW_PAIRS (PANEL / 4)

// Sets bit t of a row's mask if trial t may win it. Lists, in any order, the panels with many bits.
kernel void list_contested(global const double* nearest, global const int* owners, long n_rows,
                           global const double* territories, global const double* heartlands,
                           int n_trials, global int* masks, global int* listed,
                           global int* n_listed) {
    local int n_pairs[BLOCK / PANEL];
    const long n_blocks = CEIL_DIV(n_rows, BLOCK);
    for (long block = share_start(n_blocks); block < share_stop(n_blocks); block++) {
        for (int panel = ITEM; panel < BLOCK / PANEL; panel += GROUP) n_pairs[panel] = 0;
        sync_group();
        for (int i = ITEM; i < min(n_rows - block * BLOCK, (long)BLOCK); i += GROUP) {
            const long row = block * BLOCK + i, owner = owners[row];
            const double known = nearest[row];
            int mask = 0;
            if (known >= heartlands[owner])
                for (int t = 0; t < n_trials; t++)
                    mask |= (known >= territories[owner * TRIALS + t]) << t;
            masks[row] = mask;
            if (mask) count_in_group(n_pairs + i / PANEL, popcount(mask));
        }
        sync_group();
        for (int panel = ITEM; panel < BLOCK / PANEL; panel += GROUP)
            if (n_pairs[panel] > FEW_PAIRS)
                listed[atomic_inc(n_listed)] = block * (BLOCK / PANEL) + panel;
    }
}
