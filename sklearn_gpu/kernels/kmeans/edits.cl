// Small changes to labels and to packed centres, which spare a trip through the host.
//   y_t

// No row may be listed twice.
kernel void swap_labels(global const long* rows, long n_rows, global int* others,
                        global int* labels) {
    FOR_EACH(i, n_rows) {
        const int own = labels[rows[i]];
        labels[rows[i]] = others[i];
        others[i] = own;
    }
}

// A centre that repeats an earlier one wins no row, so it gets the norm of padding. Equal centres
// have equal residuals, and others rarely do. A task compares a centre with RUN earlier ones.
kernel void hide_copies(global const y_t* centres, long n_centres, int n_features,
                        global const float* residuals, global float* norms) {
    FOR_EACH(task, n_centres * CEIL_DIV(n_centres, RUN)) {
        const long own = task % n_centres, first = task / n_centres * RUN;
        const float residual = residuals[own];
        for (long other = first; other < min(first + RUN, own); other++) {
            if (residuals[other] != residual) continue;
            int j = 0;
            while (j < n_features &&
                   centres[own * n_features + j] == centres[other * n_features + j])
                j++;
            if (j < n_features) continue;
            norms[own] = NAN;
            break;
        }
    }
}
