// The same sums from half the products, where one segment is both the queries and the rows.
//
// Rows are cut into blocks, and a task takes blocks I and J <= I. Its distances go to I's rows and,
// unless J is I, to J's too. Tasks run in the order of I + J, so each row still meets the others in
// their order, and its sums keep their bits. Those with one I + J share no block.

ALWAYS_INLINE void transpose(lanes_t square[PANEL]) {
    UNROLLED(stage, PANEL == 8 ? 3 : 2) {
        lanes_t dealt[PANEL];
        UNROLLED(i, PANEL / 2) {
            dealt[i] = (lanes_t)(square[2 * i].even, square[2 * i + 1].even);
            dealt[i + PANEL / 2] = (lanes_t)(square[2 * i].odd, square[2 * i + 1].odd);
        }
        UNROLLED(i, PANEL) square[i] = dealt[i];
    }
}

// Passes an item's queries by the panel of rows from `first`, whose distances those are.
ALWAYS_INLINE void add_mirrored(const Pairs* pairs, long item, long first,
                                lanes_t distances[VECTORS * PANEL]) {
    global double* kept = pairs->kept + first * N_KEPT;
    const long first_query = query_of(item, 0);
    const int n_queries = min((long)VECTORS * PANEL, pairs->x.n_rows - first_query);
    UNROLLED(v, VECTORS) transpose(distances + v * PANEL);
    lanes_t sums;
    UNROLLED(lane, PANEL) sums[lane] = kept[lane * N_KEPT + SUM];
    for (int i = 0; i < n_queries; i++) {
        sums += distances[i];
        const int size = pairs->sizes[first_query + i];
        if (!size) continue;
        for (int lane = 0; lane < PANEL; lane++)
            CLOSE_CLUSTER(kept + lane * N_KEPT, sums[lane], first + lane, first_query + i, size);
        sums = 0;
    }
    UNROLLED(lane, PANEL) kept[lane * N_KEPT + SUM] = sums[lane];
}

// Runs the tasks with I + J = `diagonal`, for n_tasks values of J from `first_block` on.
kernel void add_both_ways(long n_rows, int n_features, long block, long diagonal, long first_block,
                          long n_tasks, global const x_t* rows, global const double* panels,
                          global const int* sizes, double share, double least_key,
                          global double* kept) {
    const Side all = {rows, panels, 0, n_rows};
    const Pairs pairs = {all, all, n_features, sizes, share, least_key, kept};
    for (long task = GROUP_ID; task < n_tasks; task += N_GROUPS) {
        const long start = (first_block + task) * block, stop = min(start + block, n_rows);
        const long first_query = diagonal * block - start;
        const long last_item = N_ITEMS(min(first_query + block, n_rows)) - 1;
        for (long item = N_ITEMS(first_query); item <= last_item; item++) {
            Held held;
            take_up(&pairs, item, &held);
            for (long first = start; first < stop; first += PANEL) {
                lanes_t distances[VECTORS * PANEL];
#pragma unroll 1
                for (int part = 0; part < PANEL && first + part < stop; part += TILE) {
                    lanes_t tile[VECTORS][TILE];
                    add_tile(&pairs, item, first + part, stop, &held, tile);
                    UNROLLED(v, VECTORS)
                        UNROLLED(t, TILE) distances[v * PANEL + part + t] = tile[v][t];
                }
                if (start < first_query) add_mirrored(&pairs, item, first, distances);
            }
            put_down(&pairs, item, &held);
        }
    }
}
