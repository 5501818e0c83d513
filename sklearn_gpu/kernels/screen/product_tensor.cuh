// Scores on tensor cores: the loop over panels, tiles and steps, which copies two steps ahead.

static_assert(sizeof(Pipeline) == DYNAMIC_SHARED_BYTES);

// Whole panels of packed rows.
struct Panels {
    const word_t* words;
    const float *units, *norms;
    int count;
    bool is_read_once = false;  // They then leave the cache first, and spare what is there.

    __forceinline__ Panels range(long start, long stop, int n_words) const {
        return {words + start * PANEL * n_words, units + start * PANEL, norms + start * PANEL,
                (int)(stop - start)};
    }
};

// A place in the loop. Queries that fit their slots stay in shared memory for all of their tiles.
struct Cursor {
    int panel = 0, tile = 0, piece = 0, slot = 0, parity = 0, query_slot = 0, first_query_slot = 0;

    __forceinline__ void advance(int n_pieces, int n_tiles) {
        if (++slot == STAGES) {
            slot = 0;
            parity ^= 1;
        }
        if (++query_slot == QUERY_SLOTS) query_slot = 0;
        if ((piece += STEP_PIECES) < n_pieces) return;
        piece = 0;
        if ((tile += TILES_AT_ONCE) >= n_tiles) {
            tile = 0;
            panel++;
            first_query_slot = query_slot;
        } else if (n_pieces <= QUERY_SLOTS * STEP_PIECES)
            query_slot = first_query_slot;
    }
};

// Where a group's last loop left the stages, so that its next one can go on with the same barriers.
struct Ring {
    int slot = 0, parity = 0;
    bool is_open = false;
};

// The tile's units are powers of two, so the factors stay exact, and only the last addition rounds.
template <int n_columns, bool adds_norms>
ALWAYS_INLINE void to_scores(Scores& scores, const float (&factors)[2], const float* units,
                             const float* norms) {
    const float4 some = ((const float4*)units)[ITEM % 32];
    const float unit = units[0];
    const bool is_uniform =
        __all_sync(ALL_LANES, some.x == unit & some.y == unit & some.z == unit & some.w == unit);
    // Both units together must not underflow.
    const bool is_shared = is_uniform && unit >= 1;
    if (!is_shared)
        UNROLLED(pair, n_columns / 2) {
            const float2 own = *(const float2*)(units + OWN_COLUMN(2 * pair));
            UNROLLED(half, 2) {
                scores.at(half, 2 * pair) *= own.x;
                scores.at(half, 2 * pair + 1) *= own.y;
            }
        }
    UNROLLED(pair, n_columns / 2) {
        const float2 norm = adds_norms ? *(const float2*)(norms + OWN_COLUMN(2 * pair)) : float2{};
        UNROLLED(half, 2) {
            const float factor = is_shared ? factors[half] * unit : factors[half];
            float &first = scores.at(half, 2 * pair), &second = scores.at(half, 2 * pair + 1);
            first = fma(first, factor, norm.x);
            second = fma(second, factor, norm.y);
        }
    }
}

// Calls use_tile(panel, tile, scores) for each panel of queries and each tile of rows, in order.
// A score is |y|^2 + weight q.y, or only the last term. Each thread gets the first n_columns of its
// own.
template <int n_columns = OWN_COLUMNS, bool adds_norms = true, class UseTile>
ALWAYS_INLINE void stream_scores(Panels queries, Panels rows, int n_words, float weight,
                                 UseTile use_tile, Ring* ring = nullptr) {
    extern __shared__ __align__(128) uint4 dynamic_shared[];
    Pipeline& pipeline = *(Pipeline*)dynamic_shared;
    const int n_pieces = n_words / 4, warp = warp_number();
    const int own_tile = TILES_AT_ONCE == 1 ? 0 : warp / 8;
    if (queries.count <= 0 || rows.count <= 0) return;

    Cursor now;
    if (ring) {
        now.slot = ring->slot;
        now.parity = ring->parity;
    }
    Cursor ahead = now;
    const auto fetch_next = [&] {
        if (!pipeline.fetches(warp)) return;
        if (ahead.panel >= queries.count) return pipeline.fetch_nothing();
        const auto pieces = [&](const word_t* words, long panel) {
            return (const uint4*)words + (panel * n_pieces + ahead.piece) * PANEL;
        };
        const bool needs_queries = ahead.tile == 0 || n_pieces > QUERY_SLOTS * STEP_PIECES;
        const bool is_last = ahead.piece + STEP_PIECES >= n_pieces;
        pipeline.fetch(
            {needs_queries ? pieces(queries.words, ahead.panel) : nullptr,
             pieces(rows.words, ahead.tile),
             is_last ? rows.units + (long)ahead.tile * TILE : nullptr,
             rows.norms + (long)ahead.tile * TILE, min(n_pieces - ahead.piece, STEP_PIECES),
             ahead.slot, ahead.query_slot, rows.is_read_once,
             TILES_AT_ONCE == 1 ? 1 : min(rows.count - ahead.tile, TILES_AT_ONCE), n_pieces * TILE},
            ahead.parity);
        __syncwarp();
        ahead.advance(n_pieces, rows.count);
    };
    if (!ring || !ring->is_open) pipeline.open();
    pipeline.start();
    UNROLLED(i, STAGES - 1) fetch_next();

    Scores scores = {};
    float factors[2], next_units[2];
    const auto load_units = [&](long panel) {
        UNROLLED(half, 2) next_units[half] = queries.units[panel * PANEL + OWN_QUERY(half)];
    };
    load_units(0);
    while (now.panel < queries.count) {
        if (now.tile == 0) {
            UNROLLED(half, 2) factors[half] = weight * next_units[half];
            load_units(min((long)now.panel + 1, (long)queries.count - 1));
        }
        start_products(scores.values);
        while (true) {
            pipeline.acquire(now.slot, now.parity);
            const uint4* a = pipeline.queries[now.query_slot];
            const uint4* b = pipeline.rows[now.slot] + own_tile * STEP_PIECES * TILE;
            if (now.piece + STEP_PIECES <= n_pieces) {
                multiply_pieces<STEP_PIECES>(a, b, warp - 8 * own_tile, now.piece > 0,
                                             scores.values);
                fetch_next();
                finish_products(scores.values);
            } else {
                fetch_next();
#pragma unroll 1
                for (int i = 0; now.piece + i < n_pieces; i += 2) {
                    multiply_pieces<2>(a + i * PANEL, b + i * TILE, warp - 8 * own_tile,
                                       now.piece + i > 0, scores.values);
                    finish_products(scores.values);
                }
            }
            if (now.piece + STEP_PIECES >= n_pieces) break;
            pipeline.release_as_warp(now.slot);
            now.advance(n_pieces, rows.count);
        }

        to_scores<n_columns, adds_norms>(scores, factors,
                                         pipeline.units[now.slot] + own_tile * TILE,
                                         pipeline.norms[now.slot] + own_tile * TILE);
        pipeline.release(now.slot);
        if (own_tile == 0 || now.tile + own_tile < rows.count)
            use_tile(now.panel, now.tile + own_tile, scores);
        now.advance(n_pieces, rows.count);
    }
    __syncthreads();
    if (ring) *ring = {now.slot, now.parity, true};
}
