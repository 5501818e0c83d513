// Small changes to labels and to packed centres, which spare a trip through the host.
//   y_t

// One group runs it. There are as many `rows` as clusters without weight.
kernel void choose_fillings(global const double* weights, long n_clusters,
                            global const double* keys, double least_key, global const long* rows,
                            global const int* labels, global int* others) {
    local int n_empty[GROUP];
    const long each = CEIL_DIV(n_clusters, GROUP), first = ITEM * each;
    const long stop = min(first + each, n_clusters);
    int count = 0, place = 0;
    for (long cluster = first; cluster < stop; cluster++) count += weights[cluster] == 0;
    n_empty[ITEM] = count;
    sync_group();
    for (int item = 0; item < ITEM; item++) place += n_empty[item];
    for (long cluster = first; cluster < stop; cluster++) {
        if (weights[cluster] != 0) continue;
        others[place] = keys[0] > least_key ? cluster : labels[rows[place]];
        place++;
    }
}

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
