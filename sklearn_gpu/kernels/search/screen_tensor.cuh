// Scores queries against a range of panels, and lists the pairs that pass the query's limit.
//
// A task is one panel of queries. An atomic's round trip would stall the whole group, so each
// thread holds its few hits back, and adds them to the lists in batches.

#define RUN 8  // Scores that one comparison rules out.
#define BATCH 16

struct Hit {
    float score;
    int position;
};

ALWAYS_INLINE void add_hits(Candidates lists, long query, const Hit* hits, int n_hits) {
    const int first = atomic_add(lists.counts + query, n_hits);
    for (int i = 0; i < min(n_hits, lists.capacity - first); i++) {
        lists.scores[query * lists.capacity + first + i] = hits[i].score;
        lists.positions[query * lists.capacity + first + i] = hits[i].position;
    }
}

kernel void screen(global const word_t* query_words, global const float* query_units,
                   global const float* limits, int n_tiles, int tiles_per_task,
                   global const word_t* words, global const float* units, global const float* norms,
                   int n_words, int first_panel, int stop_panel, int panels_per_task,
                   global int* counts, global float* scores, global int* positions, int capacity) {
    const Candidates lists = {counts, scores, positions, capacity};
    const int task = blockIdx.x % n_tiles, first_query = task * PANEL;
    const int start = first_panel + blockIdx.x / n_tiles * panels_per_task;
    const Panels queries = Panels{query_words, query_units}.range(task, task + 1, n_words);
    Panels rows =
        Panels{words, units, norms}.range(start, min(start + panels_per_task, stop_panel), n_words);
    rows.is_read_once = n_tiles == 1 && panels_per_task > 1;
    const float own_limits[2] = {limits[first_query + OWN_QUERY(0)],
                                 limits[first_query + OWN_QUERY(1)]};
    Hit hits[2][BATCH + OWN_COLUMNS];
    int n_hits[2] = {0, 0};

    stream_scores(queries, rows, n_words, -2, [&](int, int tile, Scores& found) {
        UNROLLED(half, 2) {
            float least[OWN_COLUMNS / RUN];
            UNROLLED(i, OWN_COLUMNS)
                least[i / RUN] =
                    i % RUN ? fmin(least[i / RUN], found.at(half, i)) : found.at(half, i);
            if (!(fmin(fmin(least[0], least[1]), fmin(least[2], least[3])) <= own_limits[half]))
                continue;
            UNROLLED(run, OWN_COLUMNS / RUN) {
                if (!(least[run] <= own_limits[half])) continue;
                UNROLLED(i, RUN) {
                    const Hit hit = {found.at(half, run * RUN + i),
                                     (start + tile) * TILE + OWN_COLUMN(run * RUN + i)};
                    if (hit.score <= own_limits[half]) hits[half][n_hits[half]++] = hit;
                }
            }
            if (n_hits[half] < BATCH) continue;
            add_hits(lists, first_query + OWN_QUERY(half), hits[half], n_hits[half]);
            n_hits[half] = 0;
        }
    });
    UNROLLED(half, 2)
        if (n_hits[half]) add_hits(lists, first_query + OWN_QUERY(half), hits[half], n_hits[half]);
}
