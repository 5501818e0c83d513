// The step between the two kernels of assign_tensor.cuh. It needs none of their shared memory.

#define COLUMN_ERROR 0x1p-18  // A column number has replaced a score's last five bits.

// A listed row's least score is replaced by its limit.
kernel void decide(global const float* norms, global const float* residuals, long n_rows,
                   int n_features, global const float* extremes, double dot_error, double blur,
                   global float* leasts, global const float* seconds, global const int* proposals,
                   global int* undecided, global int* n_undecided, global int* labels,
                   global int* n_changed) {
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    const auto slack = [](double score) { return fabs(score) * COLUMN_ERROR + UNDERFLOW_ERROR; };
    int changed = 0;
    FOR_EACH(row, n_rows) {
        const double least = leasts[row], second = seconds[row];
        const int proposal = proposals[row];
        const double limit = limit_for_score(bound, query_of(norms[row], residuals[row]), least + slack(least));
        if (second - slack(second) > limit) changed += relabel(labels + row, proposal);
        else undecided[atomic_inc(n_undecided)] = row, leasts[row] = limit;
    }
    count_changes(changed, n_changed);
}
