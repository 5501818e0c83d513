// Exact dot products of a tile of queries with a panel of rows, in vector registers.
//
// x86 multiplies unsigned bytes by signed ones. So a query's codes are stored with BIAS added, and
// each run of a panel's words follows a word that cancels it.
//   MULTIPLY  LLVM's name for vpdpbusd or, with WIDEN for pmaddwd, for pmaddubsw
//   RUN       words in a run

typedef char bytes __attribute__((ext_vector_type(4 * LANES)));
#define as_bytes(words) __builtin_astype(words, bytes)

#ifdef WIDEN
// Sums are kept in 16 bits. They may wrap, since codes are scaled for a run's true sums to fit.
typedef ushort sums_t __attribute__((ext_vector_type(2 * LANES)));
sums_t multiply_pairs(bytes a, bytes b) __asm__(MULTIPLY);
ints add_pairs(sums_t a, sums_t b) __asm__(WIDEN);
#define multiply_add(sums, a, b) ((sums) + multiply_pairs(as_bytes(a), as_bytes(b)))
#define widened(sums) add_pairs(sums, (sums_t)1)
#else
typedef ints sums_t;
#define widened(sums) (sums)
#if __clang_major__ >= 22
ints multiply_quads(ints sums, bytes a, bytes b) __asm__(MULTIPLY);
#define multiply_add(sums, a, b) multiply_quads(sums, as_bytes(a), as_bytes(b))
#else
ints multiply_add(ints sums, ints a, ints b) __asm__(MULTIPLY);
#endif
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
#ifdef WIDEN
    UNROLLED(t, TILE)
        UNROLLED(v, 2) dots[t][v] = 0;
    for (int first = 0; first < n_words; first += RUN, panel += (RUN + 1) * PANEL) {
        sums_t sums[TILE][2];
        multiply_run(tile + first, stride, panel + PANEL, min(RUN, n_words - first), sums);
        UNROLLED(t, TILE)
            UNROLLED(v, 2) dots[t][v] += widened(sums[t][v]);
    }
#else
    multiply_run(tile, stride, panel + PANEL, n_words, dots);
#endif
}
