// Multiplies the pairs of a band once, and lists each for whichever of its rows' limits it passes.
//
// An atomic's round trip stalls the whole group, so threads hold their hits back: as a rule, until
// the task ends.

#define RUN 4  // Columns that one branch rules out.
#define BATCH 64
#define IN_FLIGHT 4  // Hits whose atomics overlap.

// `product` is a score without its norm. The row is complemented for a thread's second query.
struct Hit {
    float product;
    int row;
};

ALWAYS_INLINE void prefetch(const float* values) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(values));
}

struct Run {
    float values[RUN];
};

// Loads the values of a run of a thread's columns, given the place of its first column.
ALWAYS_INLINE Run load_run(const float* first, int run) {
    Run loaded;
    UNROLLED(pair, RUN / 2) {
        const float2 both = __ldg((const float2*)(first + (run * RUN / 2 + pair) * 8));
        loaded.values[2 * pair] = both.x;
        loaded.values[2 * pair + 1] = both.y;
    }
    return loaded;
}

kernel void screen_band(global const word_t* words, global const float* units,
                        global const float* norms, global const float* limits, int n_words,
                        int n_panels, int first_offset, int stop_offset, int panels_per_task,
                        global int* counts, global float* scores, global int* positions,
                        int capacity) {
    const Candidates lists = {counts, scores, positions, capacity};
    const BandTask task = band_task(n_panels, first_offset, stop_offset, panels_per_task);
    if (task.start >= task.stop) return;
    const Panels all = {words, units, norms};
    const int first_query = task.own * PANEL + OWN_QUERY(0), gap = OWN_QUERY(1) - OWN_QUERY(0);
    const float own_norms[2] = {norms[first_query], norms[first_query + gap]};
    const float own_limits[2] = {limits[first_query], limits[first_query + gap]};
    Hit hits[BATCH + 2 * OWN_COLUMNS];
    int n_hits = 0;

    const auto add_hits = [&] {
#pragma unroll 1
        for (; n_hits > 0; n_hits = max(0, n_hits - IN_FLIGHT)) {
            int rows[IN_FLIGHT][2], slots[IN_FLIGHT][2];
            float found[IN_FLIGHT][2];
            bool passes[IN_FLIGHT][2];
            UNROLLED(i, IN_FLIGHT) {
                const Hit hit = hits[max(0, n_hits - 1 - i)];
                const bool half = hit.row < 0;
                const int row = rows[i][1] = half ? ~hit.row : hit.row;
                rows[i][0] = first_query + half * gap;
                found[i][0] = hit.product + __ldg(norms + row);
                found[i][1] = hit.product + (half ? own_norms[1] : own_norms[0]);
                passes[i][0] = found[i][0] <= (half ? own_limits[1] : own_limits[0]);
                // A panel's pairs with itself come twice.
                passes[i][1] = found[i][1] <= __ldg(limits + row) & row / PANEL != task.own;
            }
            UNROLLED(i, IN_FLIGHT)
                UNROLLED(side, 2)
                    slots[i][side] = i < n_hits && passes[i][side]
                                         ? atomic_inc(counts + rows[i][side])
                                         : capacity;
            UNROLLED(i, IN_FLIGHT)
                UNROLLED(side, 2)
                    put_candidate(lists, rows[i][side], slots[i][side], found[i][side],
                                  rows[i][1 - side]);
        }
    };
    const auto use_tile = [&](int, int tile, Scores& products) {
        const int first_row = (task.start + tile) * TILE;
        const float* row_norms = norms + first_row + OWN_COLUMN(0);
        const float* row_limits = limits + first_row + OWN_COLUMN(0);
        Run next_norms = load_run(row_norms, 0), next_limits = load_run(row_limits, 0);
        UNROLLED(run, OWN_COLUMNS / RUN) {
            const Run run_norms = next_norms, run_limits = next_limits;
            if (run + 1 < OWN_COLUMNS / RUN) {  // No load would move ahead of the branch below.
                next_norms = load_run(row_norms, run + 1);
                next_limits = load_run(row_limits, run + 1);
            }
            float for_query[2][RUN], for_row[2][RUN], least[2];
            bool any_passes = false;
            UNROLLED(i, RUN) {
                UNROLLED(half, 2) {
                    const float product = products.at(half, run * RUN + i);
                    for_query[half][i] = product + run_norms.values[i];
                    for_row[half][i] = product + own_norms[half];
                    least[half] = i ? fmin(least[half], for_query[half][i]) : for_query[half][0];
                }
                any_passes |= fmin(for_row[0][i], for_row[1][i]) <= run_limits.values[i];
            }
            if (!(any_passes | least[0] <= own_limits[0] | least[1] <= own_limits[1])) continue;
            UNROLLED(half, 2)
                UNROLLED(i, RUN) {
                    const int row = first_row + OWN_COLUMN(run * RUN + i);
                    if (for_query[half][i] <= own_limits[half] |
                        for_row[half][i] <= run_limits.values[i])
                        hits[n_hits++] = {products.at(half, run * RUN + i), half ? ~row : row};
                }
        }
        const int next = min(first_row + TILES_AT_ONCE * TILE, (n_panels - 1) * TILE);
        prefetch((ITEM % 32 < 16 ? norms : limits) + next + ITEM % 16 * (TILE / 16));
        if (__any_sync(ALL_LANES, n_hits >= BATCH)) add_hits();
    };
    stream_scores<OWN_COLUMNS, false>(all.range(task.own, task.own + 1, n_words),
                                      all.range(task.start, task.stop, n_words), n_words, -2,
                                      use_tile);
    add_hits();
}
