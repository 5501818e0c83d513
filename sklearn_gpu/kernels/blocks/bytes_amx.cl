// Exact dot products of 32 queries with a panel of 32 rows, in Intel's matrix registers.
//
// Registers 0 to 3 hold the sums, 4 and 5 a run of the queries' words, and 6 and 7 that of the
// rows'. The words come in runs of equal length, which is at most RUN.

void configure_tiles(private const void* shapes) __asm__("llvm.x86.ldtilecfg");
void release_tiles(void) __asm__("llvm.x86.tilerelease");
void zero_tile(char tile) __asm__("llvm.x86.tilezero");
void load_tile(char tile, private const void* first, long stride) __asm__("llvm.x86.tileloadd64");
void store_tile(char tile, private void* first, long stride) __asm__("llvm.x86.tilestored64");
void multiply_tiles(char sums, char a, char b) __asm__("llvm.x86.tdpbssd");

#define ADDRESS(pointer) ((private const void*)(ulong)(pointer))
#define PLACE_OF_WORD(word) (word)
#define complete_panel(panel, n_words)

ALWAYS_INLINE int run_length(int n_words) { return n_words / CEIL_DIV(n_words, RUN); }

// The registers' shapes, as ldtilecfg reads them: a palette, each one's bytes, and its rows.
TARGETED void begin_products(int n_words) {
    uchar shapes[64] __attribute__((aligned(64)));
    for (int i = 0; i < 64; i++) shapes[i] = i == 0;
    for (int tile = 0; tile < 8; tile++) {
        shapes[16 + 2 * tile] = tile / 2 == 2 ? 4 * run_length(n_words) : 64;
        shapes[48 + tile] = tile / 2 == 3 ? run_length(n_words) : 16;
    }
    configure_tiles(shapes);
}

TARGETED void end_products(void) { release_tiles(); }

// The tile's queries are `stride` words apart.
ALWAYS_INLINE void multiply_tile(global const int* tile, long stride, global const int* panel,
                                 int n_words, ints dots[TILE][2]) {
    zero_tile(0), zero_tile(1), zero_tile(2), zero_tile(3);
    for (long word = 0, run = run_length(n_words); word < n_words; word += run) {
        load_tile(4, ADDRESS(tile + word), 4 * stride);
        load_tile(6, ADDRESS(panel + word * PANEL), 4 * PANEL);
        multiply_tiles(0, 4, 6);
        load_tile(7, ADDRESS(panel + word * PANEL + LANES), 4 * PANEL);
        multiply_tiles(1, 4, 7);
        load_tile(5, ADDRESS(tile + 16 * stride + word), 4 * stride);
        multiply_tiles(2, 5, 6);
        multiply_tiles(3, 5, 7);
    }
    store_tile(0, &dots[0][0], 4 * PANEL), store_tile(1, &dots[0][1], 4 * PANEL);
    store_tile(2, &dots[16][0], 4 * PANEL), store_tile(3, &dots[16][1], 4 * PANEL);
}
