// A step of k-means++ on rows that aren't packed. It gives the bits of `total_blocks`.
//
// The last step's winner, `centre`, first takes the rows whose `centre_masks` have `centre_bit`.
// Then `masks` get a bit for each trial that would take the row, and `totals` what each would
// leave.
//   BLOCK   rows of a block
//   TRIALS  trial centres that are taken at once

// The arrays with a number for each row start at row `first_row`.
typedef struct {
    global const x_t* rows;
    long first_row, n_rows;
    int n_features;
    global const double* weights;
    long weight_stride;
    global double* nearest;
    global const y_t* centre;
    global const int* centre_masks;
    int centre_bit;
    global const y_t* trials;
    int n_trials;
    global int* masks;
    long n_blocks;
    global double* totals;
    global const x_t* pairs;
} Visit;

// Lays the trials out as [pair of features][trial][2], with zeros past the last of either.
ALWAYS_INLINE void pair_up(global const y_t* trials, int n_trials, int n_features,
                           global x_t* pairs) {
    for (long j = ITEM; j < CEIL_DIV((long)n_features, 2) * 2; j += GROUP)
        for (long t = 0; t < TRIALS; t++)
            pairs[(j / 2 * TRIALS + t) * 2 + j % 2] =
                t < n_trials && j < n_features ? trials[t * n_features + j] : 0;
}
