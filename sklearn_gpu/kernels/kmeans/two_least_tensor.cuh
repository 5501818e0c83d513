// Each row's two least scores, and whose the least is. The rows are the queries here.

// Calls keep(row, best) once for each row, from one of its threads. Rows and labels count from the
// first of `own` and of `centres`.
template <class Keep>
ALWAYS_INLINE void find_two_least(Panels own, Panels centres, int n_words, float discount,
                                  Keep keep, Ring* ring = nullptr) {
    Best best[2];
    float by_place[2][RUN];
    UNROLLED(half, 2)
        UNROLLED(place, RUN) by_place[half][place] = NO_SCORE;
    const auto rank_tile = [&](int panel, int tile, Scores& scores) {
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
            if (best[half].least < before) best[half].label = tile * TILE;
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
        if (ITEM % 4 < 2) keep((long)panel * PANEL + OWN_QUERY(ITEM % 2), kept);
        best[0] = best[1] = Best();
    };
    stream_scores(own, centres, n_words, -2 * (1 + discount), rank_tile, ring);
}
