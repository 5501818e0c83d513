// The last kernel of the tensor-core assignment, for the rows that `decide` has listed.

kernel void rescore_centres(global const x_t* rows, global const word_t* words,
                            global const float* units, global const y_t* centres,
                            global const word_t* centre_words, global const float* centre_units,
                            global const float* centre_norms, int n_centres, int n_features,
                            int n_words, global const float* limits, global const float* stretches,
                            int is_narrow, global const int* doubtful, global const int* undecided,
                            global const int* n_undecided, global word_t* gathered_words,
                            global float* gathered_units, global int* shortlists, int is_gathered,
                            global const int* origins, global long* n_measured, global int* labels,
                            global int* n_changed) {
    const Panels packed = {centre_words, centre_units, centre_norms, CEIL_DIV(n_centres, TILE)};
    int changed = 0;
    Ring ring;
    const long measured = rescore(
        share_start(*n_undecided), share_stop(*n_undecided), words, n_features, n_words,
        {packed, n_centres, centres},
        Scratch::of_group(gathered_words, gathered_units, shortlists, n_words), ring,
        [&](long i) {
            const int record = undecided[i], row = is_narrow ? doubtful[record] : record;
            return Undecided{row, labels[row], units[row] * stretches[record], limits[record]};
        },
        [&](long row) { return rows + (is_gathered ? origins[row] : row) * n_features; },
        [&](long row, int label) {
            labels[row] = label;
            changed++;
        });
    count_changes(changed, n_changed);
    count_measured(measured, n_measured);
}
