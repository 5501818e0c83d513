// A frame, found on the device.
//   x_t

// Each feature's median over evenly spread rows. A task finds the rank of one value.
kernel void find_medians(global const x_t* rows, long stride, int n_sampled, int n_features,
                         global double* medians) {
    FOR_EACH(task, (long)n_sampled * n_features) {
        const int own = task / n_features;
        global const x_t* column = rows + task % n_features;
        const x_t value = column[own * stride];
        int rank = 0;
        for (int i = 0; i < n_sampled; i++)
            rank += i < own ? column[i * stride] <= value : column[i * stride] < value;
        if (rank == n_sampled / 2) medians[task % n_features] = value;
    }
}

// The scale_for of frame.py. The magnitude may yet be refused.
kernel void find_scale(global const x_t* greatest, int top_exponent, int most_exponent,
                       global double* scale) {
    const double magnitude = *greatest;
    const int exponent = magnitude > 0 && magnitude < (double)INFINITY ? ilogb(magnitude) + 1 : 0;
    if (ITEM == 0) *scale = ldexp(1.0, min(top_exponent - exponent, most_exponent));
}
