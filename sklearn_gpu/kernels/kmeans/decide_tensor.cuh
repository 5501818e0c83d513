// The second kernel of the tensor-core assignment. It needs none of the others' shared memory.
//   KEEPS_SCORES  whether there is a ScoreRecord. It takes registers, and rules out rank_narrow.

#define MIN_RESIDENT_GROUPS 3

// It lists the undecided records, and replaces their two scores by their Retry. After rank_narrow,
// record i is of row doubtful[i], and otherwise of row i.
kernel void decide(global const float* norms, global const float* residuals, long n_rows,
                   global const float* centre_norms, int n_centres, int n_features,
                   global const float* extremes, double dot_error, double blur, int n_parts,
                   global float* leasts, global float* seconds, global const int* proposals,
                   int is_narrow, global const int* doubtful, global const int* n_doubtful,
                   global int* undecided, global int* n_undecided, global float* scores,
                   global const int* counts, int n_before, global int* labels,
                   global int* n_changed) {
    if (KEEPS_SCORES) narrow_to(counts, n_before, n_rows, n_centres, n_parts);
    const Judge judge = Judge::of(centre_norms, n_centres, n_features, extremes, dot_error, blur);
    int changed = 0;
    struct Loaded {
        float least, second, norm, residual;
        int proposal, label, row;
    };
    const auto load = [&](long i) {
        const int row = is_narrow ? doubtful[i] : i;
        return Loaded{leasts[i],    seconds[i],  norms[row], residuals[row],
                      proposals[i], labels[row], row};
    };
    // The next row's loads are in flight during this one's long chain of float64 arithmetic.
    const long n_open = is_narrow ? *n_doubtful : n_rows;
    const long start = get_global_id(0), step = get_global_size(0);
    Loaded next = start < n_open ? load(start) : Loaded{};
    for (long i = start; i < n_open; i += step) {
        auto [least, second, row_norm, residual, proposal, label, row] = next;
        if (i + step < n_open) next = load(i + step);
        const Query query = query_of(row_norm, residual);
        for (long at = i + n_rows; at < n_parts * n_rows; at += n_rows) {
            second = fmin(fmin(second, seconds[at]), fmax(least, leasts[at]));
            if (leasts[at] < least) {
                least = leasts[at];
                proposal = proposals[at];
            }
        }
        Retry retry;
        float* kept = KEEPS_SCORES ? scores + 3 * i : nullptr;
        if (!judge.accepts(query, least, second, proposal, retry, kept)) {
            undecided[atomic_inc(n_undecided)] = i;
            leasts[i] = retry.limit;
            seconds[i] = retry.stretch;
        } else if (label != proposal) {
            labels[row] = proposal;
            changed++;
        }
    }
    count_changes(changed, n_changed);
}
