// Labels the rows of blocks, by position. A task is a block, and where some of its rows start and
// stop. One group takes it through the three steps of kmeans/assign_tensor.py.

kernel void label_blocks(global const x_t* rows, global const int* order,
                         global const word_t* words, global const float* units,
                         global const float* norms, global const float* residuals,
                         global const int* tasks, int n_tasks, int first_block,
                         global const double* scales, global const y_t* centres,
                         global const int* numbers, global const int* counts, int capacity,
                         global const word_t* rival_words, global const float* rival_units,
                         global const float* rival_norms, global const float* extremes,
                         double dot_error, double blur, int n_features, int n_words,
                         global float* leasts, global float* seconds, global int* undecided,
                         global int* n_undecided, global word_t* gathered_words,
                         global float* gathered_units, global int* shortlists, global int* found) {
    Ring ring;
    for (int task = GROUP_ID; task < n_tasks; task += N_GROUPS) {
        const int block = tasks[3 * task] - first_block;
        const long start = tasks[3 * task + 1], stop = tasks[3 * task + 2];
        const long first = (long)block * capacity, first_panel = start / PANEL;
        const Panels packed = {rival_words + first * n_words, rival_units + first,
                               rival_norms + first, CEIL_DIV(counts[block], TILE)};
        const Rivals rivals = {packed, counts[block], centres, numbers + first};
        if (rivals.count == 1) {
            for (long at = start + ITEM; at < stop; at += GROUP) found[at] = rivals.numbers[0];
            continue;
        }
        const float* own_extremes = extremes + 2 * block;
        const Panels own = Panels{words, units}.range(first_panel, CEIL_DIV(stop, PANEL), n_words);
        const auto keep = [&](long place, Best best) {
            const long at = first_panel * PANEL + place;
            if (at < start || at >= stop) return;
            leasts[at] = best.least;
            seconds[at] = best.second;
            found[at] = best.label;
        };
        const float discount = discount_for(packed.norms, rivals.count, n_features, own_extremes);
        find_two_least(own, packed, n_words, discount, keep, &ring);

        const Judge judge = Judge::of(packed.norms, rivals.count, n_features, own_extremes,
                                      dot_error, blur * scales[block]);
        for (long at = start + ITEM; at < stop; at += GROUP) {
            const Query query = query_of(norms[at], residuals[at]);
            Retry retry = {INFINITY, 1};
            if (own_extremes[1] < INFINITY &&
                judge.accepts(query, leasts[at], seconds[at], found[at], retry)) {
                found[at] = rivals.numbers[found[at]];
                continue;
            }
            undecided[start + atomic_inc(n_undecided + task)] = at;
            leasts[at] = retry.limit;
            seconds[at] = retry.stretch;
        }
        __syncthreads();

        rescore(
            start, start + __ldcg(n_undecided + task), words, n_features, n_words, rivals,
            Scratch::of_group(gathered_words, gathered_units, shortlists, n_words), ring,
            [&](long i) {
                const int at = undecided[i];
                return Undecided{at, -1, units[at] * seconds[at], leasts[at]};
            },
            [&](long at) { return rows + (long)order[at] * n_features; },
            [&](long at, int label) { found[at] = label; });
    }
}
