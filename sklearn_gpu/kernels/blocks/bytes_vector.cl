// Exact dot products of a tile of queries with a panel of rows, in vector registers.
//
// x86 multiplies unsigned bytes by signed ones. So a query's codes are stored with BIAS added, and
// each run of a panel's words follows a word that cancels it.
//   HAS_SHORT_SUMS  whether it adds in 16 bits, by pmaddubsw, or else in 32, by VNNI's vpdpbusd
//   RUN             words in a run

#if HAS_SHORT_SUMS
// They may wrap, since codes are scaled for a run's true sums to fit.
typedef shorts sums_t;
#define multiply_add(sums, a, b) ((sums) + multiply_pairs(as_bytes(a), as_bytes(b)))
#elif __clang_major__ >= 22
typedef ints sums_t;
ints multiply_quads(ints sums, bytes a, bytes b) __asm__("llvm.x86.avx512.vpdpbusd.512");
#define multiply_add(sums, a, b) multiply_quads(sums, as_bytes(a), as_bytes(b))
#else
typedef ints sums_t;
ints multiply_add(ints sums, ints a, ints b) __asm__("llvm.x86.avx512.vpdpbusd.512");
#endif

#define begin_products(n_words)
#define end_products()
#define PLACE_OF_WORD(word) ((word) + (word) / RUN + 1)

// Writes the word before each run, once the panel has its codes.
TARGETED void complete_panel(global int* panel, int n_words) {
    for (int first = 0; first < n_words; first += RUN)
        UNROLLED(v, 2) {
            global int* run = panel + (long)PLACE_OF_WORD(first) * PANEL;
            sums_t sums = 0;
            for (long word = 0; word < min(RUN, n_words - first); word++)
                sums = multiply_add(sums, (ints)(BIAS * 0x01010101u),
                                    load_lanes(v, run + word * PANEL));
            store_lanes(__builtin_astype(-sums, ints), v, run - PANEL);
        }
}

ALWAYS_INLINE void multiply_run(global const int* tile, long stride, global const int* run,
                                int n_words, sums_t sums[TILE][2]) {
    UNROLLED(t, TILE)
        UNROLLED(v, 2) sums[t][v] = __builtin_astype(load_lanes(v, run - PANEL), sums_t);
    for (long word = 0; word < n_words; word++, run += PANEL)
        UNROLLED(t, TILE)
            UNROLLED(v, 2)
                sums[t][v] =
                    multiply_add(sums[t][v], (ints)(tile[t * stride + word]), load_lanes(v, run));
}

// The tile's queries are `stride` words apart.
ALWAYS_INLINE void multiply_tile(global const int* tile, long stride, global const int* panel,
                                 int n_words, ints dots[TILE][2]) {
#if HAS_SHORT_SUMS
    UNROLLED(t, TILE)
        UNROLLED(v, 2) dots[t][v] = 0;
    for (int first = 0; first < n_words; first += RUN, panel += (RUN + 1) * PANEL) {
        sums_t sums[TILE][2];
        multiply_run(tile + first, stride, panel + PANEL, min(RUN, n_words - first), sums);
        UNROLLED(t, TILE)
            UNROLLED(v, 2) dots[t][v] += add_pairs(sums[t][v], (shorts)1);
    }
#else
    multiply_run(tile, stride, panel + PANEL, n_words, dots);
#endif
}
