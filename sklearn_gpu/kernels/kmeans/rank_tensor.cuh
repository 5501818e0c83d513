// The first kernel of the tensor-core assignment: each row's two least scores.

// The centres are cut into `n_parts`, each ranked by a group of its own. Adjacent groups then read
// the same rows, which keeps wide ones in cache. Results are stored as [part][row].
kernel void rank_centres(global const word_t* words, global const float* units, long n_rows,
                         global const word_t* centre_words, global const float* centre_units,
                         global const float* centre_norms, int n_centres, int n_features,
                         int n_words, global const float* extremes, int n_parts,
                         global float* leasts, global float* seconds, global int* proposals,
                         int is_counted, global const int* counts, int n_before) {
    if (is_counted) narrow_to(counts, n_before, n_rows, n_centres, n_parts);
    const int n_panels = CEIL_DIV(n_rows, PANEL), n_tiles = CEIL_DIV(n_centres, TILE);
    const int part = blockIdx.x % n_parts, share = blockIdx.x / n_parts;
    const int n_shares = gridDim.x / n_parts;
    if (share >= n_shares) return;
    const int first_panel = (long)n_panels * share / n_shares;
    const int first_tile = n_tiles * part / n_parts;
    const Panels own =
        Panels{words, units}.range(first_panel, (long)n_panels * (share + 1) / n_shares, n_words);
    const Panels centres = Panels{centre_words, centre_units, centre_norms}.range(
        first_tile, n_tiles * (part + 1) / n_parts, n_words);
    const float discount = discount_for(centre_norms, n_centres, n_features, extremes);
    find_two_least(own, centres, n_words, discount, [&](long place, Best best) {
        const long row = (long)first_panel * PANEL + place, at = part * n_rows + row;
        if (row >= n_rows) return;
        leasts[at] = best.least;
        seconds[at] = best.second;
        proposals[at] = first_tile * TILE + best.label;
    });
}
