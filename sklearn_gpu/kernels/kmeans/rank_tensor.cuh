// The first kernel of the tensor-core assignment: each row's two least scores, and whose the least
// is. The rows are the queries here.

// The centres are cut into `n_parts`, each ranked by a group of its own. Adjacent groups then read
// the same rows, which keeps wide ones in cache. Results are stored as [part][row].
kernel void rank_centres(global const word_t* words, global const float* units, long n_rows,
                         global const word_t* centre_words, global const float* centre_units,
                         global const float* centre_norms, int n_centres, int n_features,
                         int n_words, global const float* extremes, int n_parts,
                         global float* leasts, global float* seconds, global int* proposals) {
    const int n_panels = CEIL_DIV(n_rows, PANEL), n_tiles = CEIL_DIV(n_centres, TILE);
    const int part = blockIdx.x % n_parts, share = blockIdx.x / n_parts;
    const int n_shares = gridDim.x / n_parts;
    const int first_panel = (long)n_panels * share / n_shares;
    const int first_tile = n_tiles * part / n_parts;
    const Panels own =
        Panels{words, units}.range(first_panel, (long)n_panels * (share + 1) / n_shares, n_words);
    const Panels centres = Panels{centre_words, centre_units, centre_norms}.range(
        first_tile, n_tiles * (part + 1) / n_parts, n_words);
    const float weight = -2 * (1 + discount_for(centre_norms, n_centres, n_features, extremes));

    Best best[2];
    float by_place[2][RUN];
    UNROLLED(half, 2)
        UNROLLED(place, RUN) by_place[half][place] = NO_SCORE;
    stream_scores(own, centres, n_words, weight, [&](int panel, int tile, Scores& scores) {
        UNROLLED(half, 2) {
            const float before = best[half].least;
            UNROLLED(run, OWN_COLUMNS / RUN) {
                float least = NO_SCORE;  // fmin skips the padding's NaN.
                UNROLLED(place, RUN) {
                    least = fmin(least, scores.at(half, run * RUN + place));
                    by_place[half][place] =
                        fmin(by_place[half][place], scores.at(half, run * RUN + place));
                }
                best[half].include(least, run);
            }
            if (best[half].least < before) best[half].label = (first_tile + tile) * TILE;
        }
        if (tile < centres.count - 1) return;

        UNROLLED(half, 2) {
            const Best across = Best::of_places(by_place[half]);
            UNROLLED(place, RUN) by_place[half][place] = NO_SCORE;
            best[half].label += OWN_COLUMN(best[half].number() * RUN + across.number());
            best[half].second = fmin(best[half].second, across.second);
        }
        // Of a row's four threads, even ones take over the first row and odd ones the second.
        const Best own_row = Best::halved(best[0], best[1], 1);
        const Best kept = Best::halved(own_row, own_row, 2);
        const long row = (long)(first_panel + panel) * PANEL + OWN_QUERY(ITEM % 2);
        const long at = part * n_rows + row;
        if (ITEM % 4 < 2 && row < n_rows) {
            leasts[at] = kept.least;
            seconds[at] = kept.second;
            proposals[at] = kept.label;
        }
        best[0] = best[1] = Best();
    });
}
