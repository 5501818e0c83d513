// How float16 tiles lie in shared memory, and their products in registers.
//
// A group of eight warps multiplies a panel of 128 queries by a tile of 128 rows, in steps of 64
// features. Two groups share a multiprocessor, so that one's epilogue overlaps the other's
// products. On Hopper, a group of sixteen warps may have it alone, and take two tiles at once. They
// then share one copy of the queries, so that wider queries can stay in shared memory.
//
// A panel is stored as [piece][row], a piece being 8 features in 16 bytes. Both wgmma and ldmatrix
// read that layout without bank conflicts, so a step is one plain copy.

#define TILES_AT_ONCE (GROUP / 256)
#define MIN_RESIDENT_GROUPS (2 / TILES_AT_ONCE)

#define ALL_LANES 0xffffffffu
#define STAGES 3
#define QUERY_SLOTS (TILES_AT_ONCE == 1 ? STAGES : 7)
#define STEP_PIECES 8
#define PIECE_BYTES (PANEL * 16)

struct Stages {
    uint4 queries[QUERY_SLOTS][STEP_PIECES * PANEL];
    uint4 rows[STAGES][TILES_AT_ONCE * STEP_PIECES * TILE];
    float units[STAGES][TILES_AT_ONCE * TILE], norms[STAGES][TILES_AT_ONCE * TILE];
};

// What one step copies. `queries` is null if they are there already, and `units` and `norms` are
// null except in a tile's last step.
struct Step {
    const uint4 *queries, *rows;
    const float *units, *norms;
    int n_pieces, slot, query_slot;
    bool is_read_once;
    int n_tiles, tile_stride;
};

// A thread holds two queries' products with 32 of a tile's rows. Four threads cover the tile.
#define OWN_COLUMNS 32
#define OWN_QUERY(half) (ITEM / 32 % 8 * 16 + ITEM % 32 / 4 + 8 * (half))
#define OWN_COLUMN(i) ((i) / 2 * 8 + ITEM % 4 * 2 + (i) % 2)

struct Scores {
    float values[2 * OWN_COLUMNS];

    __forceinline__ float& at(int half, int i) { return values[i / 2 * 4 + half * 2 + i % 2]; }
};

ALWAYS_INLINE uint shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The shuffle tells the compiler that a warp agrees, so what follows uses uniform registers.
ALWAYS_INLINE int warp_number() { return __shfl_sync(ALL_LANES, ITEM / 32, 0); }
