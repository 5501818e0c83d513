// Scores each visit against a phase's tiles of its block, and lists the rows that pass its limit.

kernel void screen(global const word_t* visit_words, global const float* visit_units,
                   global const float* visit_norms, global const float* residuals,
                   global const double* squared_lengths, global const int* visitors,
                   global const int* visit_starts, global const double* cutoffs,
                   global const word_t* words, global const float* units, global const float* norms,
                   global const int* starts, int n_blocks, global const float* extremes,
                   global const double* scales, double dot_error, double blur, int n_features,
                   int n_words, global const int* order, global const int* copy_starts,
                   global const int* copies, global int* counts, global int* listed, int room,
                   global const int* schedules, int phase, int n_phases, int shift) {
    local float shared[2 * DEPTH * PANEL], limits[PANEL];
    const Lists lists = {order, copy_starts, copies, counts, listed, room};
    global const int* schedule = schedules + phase * (n_blocks + 2);
    for (int number = GROUP_ID; number < schedule[n_blocks]; number += N_GROUPS) {
        const Task task =
            task_of(number, schedule, visit_starts, starts, n_blocks, phase, n_phases, shift);
        const long first_visit = task.panel * PANEL, visit = first_visit + ITEM;
        sync_group();
        if (ITEM < PANEL)
            limits[ITEM] =
                holds(task.visits, visit)
                    ? limit_of_visit(visit_norms[visit], residuals[visit], squared_lengths[visit],
                                     cutoffs[visitors[visit]], extremes + 2 * task.block,
                                     scales[task.block], dot_error, blur, n_features)
                    : NAN;
        for (long tile = task.tiles.start; tile < task.tiles.stop; tile++) {
            float dots[OWN][OWN], own_norms[OWN];
            multiply_panels(panel_at(visit_words, visit_units, first_visit, n_words),
                            panel_at(words, units, tile * PANEL, n_words), n_words, shared, dots);
            UNROLLED(j, OWN) {
                const int position = tile * PANEL + OWN_ROW(ACROSS, j);
                own_norms[j] = holds(task.rows, position) ? norms[position] : NAN;
            }
            UNROLLED(i, OWN) {
                const float limit = limits[OWN_ROW(DOWN, i)];
                uint passed = 0;
                UNROLLED(j, OWN) passed |= (uint)(score_of(dots[i][j], own_norms[j]) <= limit) << j;
                for (; passed; passed &= passed - 1) {
                    const int j = popcount(~passed & (passed - 1));
                    const int position = tile * PANEL + OWN_ROW(ACROSS, j);
                    add_hits(lists, visitors[first_visit + OWN_ROW(DOWN, i)], &position, 1);
                }
            }
        }
    }
}
