// All Mahalanobis distances between the rows of x and y, in either form.
//   result_t

kernel void pairwise(global const x_t* x, long n_x, global const y_t* y, long n_y, int n_features,
                     global const double* matrix, double p, global result_t* result) {
    FOR_EACH(pair, n_x * n_y) {
        global const x_t* row = x + pair / n_y * n_features;
        result[pair] = mahalanobis(row, y + pair % n_y * n_features, n_features, matrix);
    }
}
