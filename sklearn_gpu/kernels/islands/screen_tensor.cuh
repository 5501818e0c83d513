// Scores each visit against a phase's tiles of its block, and lists the rows that pass its limit.
//
// An atomic's round trip would stall the whole group, so each thread adds its hits in batches.

#define BATCH 16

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
    const Lists lists = {order, copy_starts, copies, counts, listed, room};
    const int* schedule = schedules + phase * (n_blocks + 2);
    Ring ring;
    for (int number = GROUP_ID; number < schedule[n_blocks]; number += N_GROUPS) {
        const Task task =
            task_of(number, schedule, visit_starts, starts, n_blocks, phase, n_phases, shift);
        float limits[2] = {NAN, NAN};
        int queries[2], hits[2][BATCH + OWN_COLUMNS], n_hits[2] = {0, 0};
        UNROLLED(half, 2) {
            const int visit = task.panel * PANEL + OWN_QUERY(half);
            if (!holds(task.visits, visit)) continue;
            queries[half] = visitors[visit];
            limits[half] =
                limit_of_visit(visit_norms[visit], residuals[visit], squared_lengths[visit],
                               cutoffs[queries[half]], extremes + 2 * task.block,
                               scales[task.block], dot_error, blur, n_features);
        }
        const auto list_hits = [&](int, int tile, Scores& found) {
            UNROLLED(half, 2) {
                float least = found.at(half, 0);
                UNROLLED(i, OWN_COLUMNS) least = fmin(least, found.at(half, i));
                if (!(least <= limits[half])) continue;
                uint passed = 0;
                UNROLLED(i, OWN_COLUMNS) passed |= (uint)(found.at(half, i) <= limits[half]) << i;
                for (; passed; passed &= passed - 1) {
                    const int i = __ffs(passed) - 1;
                    const int position = (task.tiles.start + tile) * TILE + OWN_COLUMN(i);
                    if (holds(task.rows, position)) hits[half][n_hits[half]++] = position;
                }
                if (n_hits[half] < BATCH) continue;
                add_hits(lists, queries[half], hits[half], n_hits[half]);
                n_hits[half] = 0;
            }
        };
        stream_scores(Panels{visit_words, visit_units}.range(task.panel, task.panel + 1, n_words),
                      Panels{words, units, norms}.range(task.tiles.start, task.tiles.stop, n_words),
                      n_words, -2, list_hits, &ring);
        UNROLLED(half, 2)
            if (n_hits[half]) add_hits(lists, queries[half], hits[half], n_hits[half]);
    }
}
