// A centre *rests* if it is exactly where it was in the last pass.
//
// It then has its last key to each row, so it loses to whatever beats that pass's winner. A row's
// *floor* is at most that winner's key, or plus infinity if the winner rests too. Only rows whose
// own key may reach their floor are *open* to resting centres, and those are gathered into panels.

#define LEAST_RESTING 32  // With fewer, or under a quarter of all, gathering costs what it saves.

ALWAYS_INLINE bool have_enough_rested(global const double* drifts, int n_centres) {
    int n_resting = 0;
    for (int centre = 0; centre < n_centres; centre++) n_resting += drifts[centre] == 0;
    return n_resting >= max(LEAST_RESTING, n_centres / 4);
}

ALWAYS_INLINE bool is_open(const Queries* all, global const double* floors, long position) {
    if (isinf(floors[position])) return floors[position] < 0;
    measure_owner(all, position);
    return ((global const KeyRange*)all->keys)[position].high >= floors[position];
}

// `room` has a panel's words, its numbers, its rows' limits, and last their positions.
#define GATHERED_SIZE(panel_size) ((panel_size) + (N_NUMBERS + 2) * PANEL)
#define positions_in(room, blocks) ((room) + GATHERED_SIZE((blocks)->panel_size) - PANEL)

// Copies the rows at the first `n_rows` positions. No pair passes in the other lanes.
ALWAYS_INLINE Panel gather(const Blocks* blocks, const Queries* all, global int* room, int n_rows) {
    global float* numbers = (global float*)(room + blocks->panel_size);
    global float* row_limits = numbers + N_NUMBERS * PANEL;
    global int* positions = positions_in(room, blocks);
    for (int lane = 0; lane < PANEL; lane++) {
        const long position = positions[lane] = positions[min(lane, n_rows - 1)];
        global const int* words =
            blocks->words + position / PANEL * blocks->panel_size + position % PANEL;
        for (long i = 0, size = blocks->panel_size; i < size; i += PANEL) room[i + lane] = words[i];
        for (int i = 0; i < N_NUMBERS * PANEL; i += PANEL)
            numbers[i + lane] = numbers_at(blocks->numbers, position)[i];
        row_limits[lane] = lane < n_rows ? all->row_limits[position] : NAN;
    }
    return (Panel){room, positions, numbers, row_limits};
}

// Scores the admitted centres, which rest, against the open rows from `position` on.
ALWAYS_INLINE void scan_open_rows(Visit* visit, const Blocks* blocks, const Queries* all,
                                  global const double* floors, global int* room, long position,
                                  long stop) {
    const int n_slots = visit->n_slots;
    if (!n_slots) return;
    begin_scan(visit);
    int n_panels = 0;
    for (; position < stop; n_panels++) {
        int n_rows = 0;
        for (; n_rows < PANEL && position < stop; position++) {
            positions_in(room, blocks)[n_rows] = position;
            n_rows += is_open(all, floors, position);
        }
        if (n_rows) score_panel(visit, blocks, all, gather(blocks, all, room, n_rows), n_slots);
    }
    end_scan(visit, blocks, all, n_panels);
}
