// Cutting a screen of blocks into tasks: a panel of one block's visits, by a run of its tiles.
//
// Phase p of n ends at the share 2^(shift (p + 1 - n)) of each block's tiles. A phase's schedule
// holds each block's first task, then the number of tasks, and then the tiles in a task.

#define SHARE_BITS 32

typedef struct {
    int start, stop;
} Range;

ALWAYS_INLINE Range range_of(global const int* starts, int block) {
    const Range range = {starts[block], starts[block + 1]};
    return range;
}

ALWAYS_INLINE bool holds(Range range, int i) { return range.start <= i && i < range.stop; }

ALWAYS_INLINE Range panels_of(Range range) {
    const int first = range.start / PANEL;
    const Range panels = {first, range.start < range.stop ? CEIL_DIV(range.stop, PANEL) : first};
    return panels;
}

// Each block rounds at a point of its own, so that a phase takes its share of short blocks too.
ALWAYS_INLINE Range tiles_in_phase(Range rows, int block, int phase, int n_phases, int shift) {
    const Range all = panels_of(rows);
    const long whole = (long)(all.stop - all.start) << SHARE_BITS, offset = block * 0x9e3779b9u;
    const long before = phase ? whole >> shift * (n_phases - phase) : 0;
    const long after = whole >> shift * (n_phases - phase - 1);
    const Range tiles = {all.start + (int)((before + offset) >> SHARE_BITS),
                         all.start + (int)((after + offset) >> SHARE_BITS)};
    return tiles;
}

typedef struct {
    int block, panel;
    Range visits, rows, tiles;
} Task;

// Neighbouring tasks read the same tiles, which then stay in cache.
ALWAYS_INLINE Task task_of(int number, global const int* schedule, global const int* visit_starts,
                           global const int* starts, int n_blocks, int phase, int n_phases,
                           int shift) {
    int block = 0;
    for (int step = MOST_BLOCKS / 2; step > 0; step /= 2)
        if (block + step < n_blocks && schedule[block + step] <= number) block += step;
    const Range visits = range_of(visit_starts, block), rows = range_of(starts, block);
    const Range panels = panels_of(visits);
    const Range tiles = tiles_in_phase(rows, block, phase, n_phases, shift);
    const int own = number - schedule[block], n_panels = panels.stop - panels.start;
    const int length = schedule[n_blocks + 1], first = tiles.start + own / n_panels * length;
    const Task task = {block,
                       panels.start + own % n_panels,
                       visits,
                       rows,
                       {first, min(first + length, tiles.stop)}};
    return task;
}
