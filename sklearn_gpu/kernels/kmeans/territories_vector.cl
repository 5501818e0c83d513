// Finds the trials that may win a row of each panel.

#define PATIENCE 8  // Where that many panels skip nothing, only one in that many is tested.

// Sets bit t of a panel's entry if trial t may win one of its rows.
kernel void find_contested(global const double* nearest, global const int* owners, long n_rows,
                           global const double* territories, global int* contested, int n_trials) {
    const long8 bits = (long8)(1, 2, 4, 8, 16, 32, 64, 128);
    const int all_trials = (1 << n_trials) - 1;
    int n_lost = 0;  // Panels in a row for which no trial could be skipped.
    FOR_EACH(panel, CEIL_DIV(n_rows, PANEL)) {
        const long first = panel * PANEL, stop = min(first + PANEL, n_rows);
        int found = n_lost < PATIENCE || n_lost % PATIENCE == 0 ? 0 : all_trials;
        // The first row alone often shows that no trial can be skipped.
        for (long row = first, until = first + 1; row < stop && found != all_trials; until = stop) {
            long8 safe = -1;
            for (; row < until; row++) safe &= nearest[row] < vload8(owners[row], territories);
            const long8 open = bits & ~safe;
            const long4 halves = open.lo | open.hi;
            found |= (halves.s0 | halves.s1 | halves.s2 | halves.s3) & all_trials;
        }
        contested[panel] = found;
        n_lost = found == all_trials ? n_lost + 1 : 0;
    }
}
