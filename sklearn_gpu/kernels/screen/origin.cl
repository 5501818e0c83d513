// A frame, found on the device.
//   x_t
//   DIRECTIONS  1 if the points are unit vectors, which two scalings make of each row

#if DIRECTIONS
#define POINT_AT(row) (column[(row) * n_features] * scalings[2 * (row)] * scalings[2 * (row) + 1])
#define HAS_POINT(row) (scalings[2 * (row) + 1] > 0)
#else
#define POINT_AT(row) column[(row) * n_features]
#define HAS_POINT(row) true
#endif

// Each feature's median over evenly spread rows. A task finds the rank of one value.
kernel void find_medians(global const x_t* rows, global const double* scalings, long step,
                         int n_sampled, int n_features, global double* medians) {
    FOR_EACH(task, (long)n_sampled * n_features) {
        const long own = task / n_features * step;
        global const x_t* column = rows + task % n_features;
        int rank = 0, n_points = 0;
        for (int i = 0; i < n_sampled; i++) {
            const long row = i * step;
            const bool is_before =
                row < own ? POINT_AT(row) <= POINT_AT(own) : POINT_AT(row) < POINT_AT(own);
            rank += is_before & HAS_POINT(row);
            n_points += HAS_POINT(row);
        }
        if (n_points ? HAS_POINT(own) && rank == n_points / 2 : own == 0)
            medians[task % n_features] = POINT_AT(own);
    }
}

// The scale_for of frame.py. The magnitude may yet be refused.
kernel void find_scale(global const x_t* greatest, int top_exponent, int most_exponent,
                       global double* scale) {
    const double magnitude = *greatest;
    const int exponent = magnitude > 0 && magnitude < (double)INFINITY ? ilogb(magnitude) + 1 : 0;
    if (ITEM == 0) *scale = ldexp(1.0, min(top_exponent - exponent, most_exponent));
}
