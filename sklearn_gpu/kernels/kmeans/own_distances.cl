// Each row's squared distance to the centre that it is labelled with.
kernel void own_distances(global const x_t* rows, long n_rows, global const y_t* centres,
                          int n_features, global const int* labels, global double* distances) {
    FOR_EACH(i, n_rows) distances[i] =
        squared_distance(rows + i * n_features, centres + (long)labels[i] * n_features, n_features);
}
