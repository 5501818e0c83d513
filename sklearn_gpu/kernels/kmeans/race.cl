// The steps of k-means|| that go over rows.
//   x_t

// Each row keeps its nearest candidate, and gets its score for the next draw.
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

kernel void list_reaching(global const double* scores, long n_rows, double least, global int* rows,
                          global double* listed_scores, global int* n_listed) {
    FOR_EACH(row, n_rows) {
        if (scores[row] < least) continue;
        const int place = atomic_inc(n_listed);
        rows[place] = row;
        listed_scores[place] = scores[row];
    }
}

kernel void total_weights(global const int* owners, long n_rows, int is_weighted,
                          global const long* weights, global long* totals) {
    FOR_EACH(row, n_rows) atom_add(totals + owners[row], is_weighted ? weights[row] : (long)1);
}

// Adds up each group's members in order, as the host does.
kernel void mix_rows(global const int* starts, global const int* members, global const x_t* shares,
                     global const x_t* rows, long n_mixed, int n_features, double greatest,
                     global x_t* mixed) {
    FOR_EACH(i, n_mixed * n_features) {
        x_t sum = 0;
        for (int entry = starts[i / n_features]; entry < starts[i / n_features + 1]; entry++)
            sum +=
                shares[members[entry]] * rows[(long)members[entry] * n_features + i % n_features];
        mixed[i] = clamp((double)sum, -greatest, greatest);
    }
}
