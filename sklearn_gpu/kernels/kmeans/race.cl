// A round of k-means||: each row keeps its nearest candidate, and gets its score for the next draw.
kernel void take_nearer(global const int* labels, global const double* distances, long n_rows,
                        int first_label, global const double* chances, global double* nearest,
                        global int* owners, global double* scores) {
    FOR_EACH(row, n_rows) {
        if (distances[row] < nearest[row]) {
            nearest[row] = distances[row];
            owners[row] = first_label + labels[row];
        }
        scores[row] = chances[row] * nearest[row];
    }
}
