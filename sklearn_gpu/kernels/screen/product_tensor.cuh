// Float16 dot products on NVIDIA's tensor cores, streamed through shared memory.
//
// A group of eight warps multiplies a panel of 128 queries by a tile of 128 rows, 64 features at a
// time, while asynchronous copies fetch the next two steps. Two groups share a multiprocessor, so
// that one's epilogue overlaps the other's products.
//
// A panel is stored as [piece][row], a piece being 8 features in 16 bytes. That is the layout that
// both wgmma and ldmatrix read without bank conflicts, so copies are plain.
//   USES_WGMMA  Hopper's instruction. Otherwise mma.sync, from sm_80 on.

#define DYNAMIC_SHARED_BYTES 101376
#define MIN_RESIDENT_GROUPS 2

#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
#define ALL_LANES 0xffffffffu
#define STAGES 3
#define STEP_PIECES 8
#define PIECE_BYTES (PANEL * 16)

struct Stages {
    uint4 queries[STAGES][STEP_PIECES * PANEL], rows[STAGES][STEP_PIECES * PANEL];
    float units[STAGES][TILE], norms[STAGES][TILE];
};
static_assert(sizeof(Stages) == DYNAMIC_SHARED_BYTES);

// A thread holds two queries' products with 32 of a tile's rows. Four threads cover the tile.
#define OWN_COLUMNS 32
#define OWN_QUERY(half) (ITEM / 32 * 16 + ITEM % 32 / 4 + 8 * (half))
#define OWN_COLUMN(i) ((i) / 2 * 8 + ITEM % 4 * 2 + (i) % 2)

struct Products {
    float dots[2 * OWN_COLUMNS];
    const float *units, *norms;

    __forceinline__ float& at(int half, int i) { return dots[i / 2 * 4 + half * 2 + i % 2]; }

    // Replaces the first n products of both queries by scores. `factors` are -2 times their units.
    template <int n = OWN_COLUMNS> __forceinline__ void to_scores(const float (&factors)[2]) {
        UNROLLED(pair, n / 2) {
            const float2 unit = *(const float2*)(units + OWN_COLUMN(2 * pair));
            const float2 norm = *(const float2*)(norms + OWN_COLUMN(2 * pair));
            UNROLLED(half, 2) {
                at(half, 2 * pair) = fma(at(half, 2 * pair) * unit.x, factors[half], norm.x);
                at(half, 2 * pair + 1) = fma(at(half, 2 * pair + 1) * unit.y, factors[half], norm.y);
            }
        }
    }
};

ALWAYS_INLINE uint shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

ALWAYS_INLINE void copy_async(void* target, const void* source) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(target)), "l"(source));
}

#if USES_WGMMA
// Adjacent 8 x 8 blocks are a piece apart along the features, and 128 bytes apart along the rows.
ALWAYS_INLINE ulong descriptor_of(const uint4* first) {
    return shared_address(first) >> 4 | (ulong)(PIECE_BYTES >> 4) << 16 | (ulong)(128 >> 4) << 32;
}

#define EIGHT_DOTS(i) \
    "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
    "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define ALL_DOTS \
    EIGHT_DOTS(0), EIGHT_DOTS(8), EIGHT_DOTS(16), EIGHT_DOTS(24), \
    EIGHT_DOTS(32), EIGHT_DOTS(40), EIGHT_DOTS(48), EIGHT_DOTS(56)

template <int n_pieces>
ALWAYS_INLINE void multiply_pieces(const uint4* queries, const uint4* rows, bool continues, float (&d)[64]) {
    const ulong a = descriptor_of(queries + ITEM / 128 * 64), b = descriptor_of(rows);
    asm volatile("wgmma.fence.sync.aligned;" : ALL_DOTS::"memory");
    UNROLLED(i, n_pieces / 2) {
        const int offset = i * (2 * PIECE_BYTES >> 4);
        asm volatile(
            "{.reg .pred adds; setp.ne.b32 adds, %66, 0;"
            "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
            "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
            "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,"
            "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"
            "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
            "}, %64, %65, adds, 1, 1, 0, 0;}"
            : ALL_DOTS
            : "l"(a + offset), "l"(b + offset), "r"((int)(continues || i > 0)));
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

ALWAYS_INLINE void finish_products(float (&d)[64]) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" : ALL_DOTS::"memory");
}
#else
ALWAYS_INLINE void load_blocks(uint (&blocks)[4], const uint4* own_row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(shared_address(own_row)) : "memory");
}

template <int n_pieces>
ALWAYS_INLINE void multiply_pieces(const uint4* queries, const uint4* rows, bool continues, float (&d)[64]) {
    if (!continues) UNROLLED(i, 64) d[i] = 0;
    const int own = ITEM % 32 / 16 * PANEL + ITEM % 16;
    UNROLLED(i, n_pieces / 2) {
        uint a[4], b[4];
        load_blocks(a, queries + 2 * i * PANEL + ITEM / 32 * 16 + own);
        UNROLLED(pair, TILE / 16) {
            load_blocks(b, rows + 2 * i * PANEL + 16 * pair + own);
            UNROLLED(block, 2) {
                float* own_dots = d + 8 * pair + 4 * block;
                asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                    "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                    : "+f"(own_dots[0]), "+f"(own_dots[1]), "+f"(own_dots[2]), "+f"(own_dots[3])
                    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[block]), "r"(b[block + 2]));
            }
        }
    }
}

ALWAYS_INLINE void finish_products(float (&d)[64]) {}
#endif

// The first piece of a packed row. Its others follow at a distance of PANEL.
ALWAYS_INLINE const uint4* pieces_of(const word_t* words, int n_words, long position) {
    return (const uint4*)(words + position / PANEL * PANEL * n_words) + position % PANEL;
}

// Multiplies `n_panels` panels of queries by each of `n_tiles` tiles of rows.
//   query_pieces(panel)              gives pieces_of the panel's query number ITEM % PANEL
//   begin_panel(panel)               runs before a panel's first product
//   use_tile(panel, tile, products)  is the epilogue
template <class QueryPieces, class BeginPanel, class UseTile>
ALWAYS_INLINE void stream_products(int n_panels, int n_tiles, int n_words, const word_t* words,
                                   const float* units, const float* norms, QueryPieces query_pieces,
                                   BeginPanel begin_panel, UseTile use_tile) {
    extern __shared__ __align__(128) uint4 dynamic_shared[];
    Stages& stages = *(Stages*)dynamic_shared;
    const int n_pieces = n_words / 4;
    // Queries of up to STAGES steps stay in shared memory for all of a panel's tiles.
    const bool queries_stay = n_pieces <= STAGES * STEP_PIECES;
    const auto next = [](int slot) { return slot == STAGES - 1 ? 0 : slot + 1; };

    struct {
        int panel = 0, tile = 0, piece = 0, slot = 0, query_slot = 0;
    } ahead;
    const uint4* ahead_query = nullptr;
    const auto fetch_step = [&] {
        if (ahead.panel < n_panels) {
            const int first = ahead.piece + ITEM / PANEL;
            if (ahead.tile == 0 && ahead.piece == 0) ahead_query = query_pieces(ahead.panel);
            if (ahead.tile == 0 || !queries_stay) {
                UNROLLED(i, STEP_PIECES / 2) if (ahead.piece + 2 * i < n_pieces)
                    copy_async(stages.queries[ahead.query_slot] + i * GROUP + ITEM, ahead_query + (first + 2 * i) * PANEL);
                ahead.query_slot = next(ahead.query_slot);
            }
            const uint4* rows = (const uint4*)words + ((long)ahead.tile * n_pieces + ahead.piece) * TILE + ITEM;
            UNROLLED(i, STEP_PIECES / 2) if (ahead.piece + 2 * i < n_pieces)
                copy_async(stages.rows[ahead.slot] + i * GROUP + ITEM, rows + i * GROUP);
            ahead.piece += STEP_PIECES;
            if (ahead.piece >= n_pieces) {
                if (ITEM < TILE / 2)
                    copy_async((ITEM < TILE / 4 ? stages.units : stages.norms)[ahead.slot] + ITEM % 32 * 4,
                               (ITEM < TILE / 4 ? units : norms) + (long)ahead.tile * TILE + ITEM % 32 * 4);
                ahead.piece = 0;
                if (++ahead.tile == n_tiles) ahead.tile = 0, ahead.panel++;
            }
            ahead.slot = next(ahead.slot);
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };

    __syncthreads();  // An earlier call's last step may still be in use.
    UNROLLED(i, STAGES - 1) fetch_step();
    Products products = {};
    int slot = 0, query_slot = 0;
    for (int panel = 0; panel < n_panels; panel++) {
        begin_panel(panel);
        const int first_query_slot = query_slot;
        for (int tile = 0; tile < n_tiles; tile++) {
            if (queries_stay) query_slot = first_query_slot;
            for (int piece = 0; piece < n_pieces; piece += STEP_PIECES) {
                asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
                if (USES_WGMMA) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
                __syncthreads();
                const uint4 *queries = stages.queries[query_slot], *rows = stages.rows[slot];
                if (piece + STEP_PIECES <= n_pieces) {
                    multiply_pieces<STEP_PIECES>(queries, rows, piece > 0, products.dots);
                    fetch_step();
                    finish_products(products.dots);
                } else {
                    fetch_step();
#pragma unroll 1
                    for (int i = 0; piece + i < n_pieces; i += 2) {
                        multiply_pieces<2>(queries + i * PANEL, rows + i * PANEL, piece + i > 0, products.dots);
                        finish_products(products.dots);
                    }
                }
                products.units = stages.units[slot], products.norms = stages.norms[slot];
                slot = next(slot), query_slot = next(query_slot);
            }
            use_tile(panel, tile, products);
        }
    }
}
