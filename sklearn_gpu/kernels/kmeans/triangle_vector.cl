// The triangle filter tells, without reading a row, that a trial centre can't win it.
//
// A row's owner is its nearest centre so far. By the triangle inequality, a trial can't win a row
// that is within the safe radius of its owner: half the distance from there to the trial.
// docs/exactness.md allows for rounding. Before the first centre, all distances are infinite, and
// so beyond any radius.

#define PATIENCE 8  // Where that many panels skip nothing, only one in that many is tested.

// For each centre and trial, writes the square of the safe radius.
kernel void measure_safe_radii(global const x_t* centres, global const int* n_centres,
                               global const y_t* trials, int n_trials, int n_features,
                               global double* safe_radii) {
    FOR_EACH(centre, *n_centres)
        for (long t = 0; t < TRIALS; t++) {
            const double apart = t < n_trials
                                     ? squared_distance(centres + centre * n_features,
                                                        trials + t * n_features, n_features)
                                     : INFINITY;
            safe_radii[centre * TRIALS + t] = apart * (0.25 - 0x1p-22) - 0x1p-1000;
        }
}

// Sets bit first_bit + t of a panel's entry if trial t may win one of its rows.
kernel void find_needed(global const double* nearest, global const int* owners, long n_rows,
                        global const double* safe_radii, global int* needed, int n_trials,
                        int first_bit) {
    const long8 bits = (long8)(1, 2, 4, 8, 16, 32, 64, 128);
    const int all_trials = (1 << n_trials) - 1;
    int n_lost = 0;  // Panels in a row for which no trial could be skipped.
    FOR_EACH(panel, CEIL_DIV(n_rows, PANEL)) {
        const long first = panel * PANEL, stop = min(first + PANEL, n_rows);
        int found = n_lost < PATIENCE || n_lost % PATIENCE == 0 ? 0 : all_trials;
        // The first row alone often shows that no trial can be skipped.
        for (long row = first, until = first + 1; row < stop && found != all_trials; until = stop) {
            long8 safe = -1;
            for (; row < until; row++) safe &= nearest[row] < vload8(owners[row], safe_radii);
            const long8 open = bits & ~safe;
            const long4 halves = open.lo | open.hi;
            found |= (halves.s0 | halves.s1 | halves.s2 | halves.s3) & all_trials;
        }
        needed[panel] = (first_bit ? needed[panel] : 0) | found << first_bit;
        n_lost = found == all_trials ? n_lost + 1 : 0;
    }
}

// One group runs it.
kernel void add_centre(global const y_t* trials, global const long* winner, int n_features,
                       global x_t* centres, global int* n_centres) {
    global x_t* centre = centres + (long)*n_centres * n_features;
    for (int j = 0; j < n_features; j++) centre[j] = trials[*winner * n_features + j];
    *n_centres += 1;
}
