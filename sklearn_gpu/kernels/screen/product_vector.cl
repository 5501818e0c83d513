// The dot products of a tile of rows with a panel of rows, in registers: exact, on int16 codes.
//   LANES        32-bit lanes in a vector register
//   PANEL, TILE  rows of a panel, one per lane of VECTORS registers, and of a tile

#define VECTORS (PANEL / LANES)
#define load_lanes PASTE(vload, LANES)
#define store_lanes PASTE(vstore, LANES)
#define to_floats PASTE(convert_float, LANES)

typedef PASTE(int, LANES) ints;
typedef PASTE(float, LANES) floats;
typedef short codes_t __attribute__((ext_vector_type(2 * LANES)));
typedef int products_t __attribute__((ext_vector_type(2 * LANES)));

// One instruction on x86: pmaddwd, or with the addition after it, vpdpwssd. It is named, because
// compilers don't always recognise the portable form.
#ifdef MULTIPLY_PAIRS_INTRINSIC
ints multiply_pairs(codes_t a, codes_t b) __asm__(MULTIPLY_PAIRS_INTRINSIC);
#else
ALWAYS_INLINE ints multiply_pairs(codes_t a, codes_t b) {
    const products_t products =
        __builtin_convertvector(a, products_t) * __builtin_convertvector(b, products_t);
    return products.even + products.odd;
}
#endif

ALWAYS_INLINE void multiply_tile(global const int* tile, global const int* panel, int n_words,
                                 ints dots[TILE][VECTORS]) {
    UNROLLED(t, TILE)
        UNROLLED(v, VECTORS) dots[t][v] = 0;
    for (int word = 0; word < n_words; word++, tile += TILE, panel += PANEL)
        UNROLLED(t, TILE)
            UNROLLED(v, VECTORS)
                dots[t][v] += multiply_pairs(__builtin_astype((ints)(tile[t]), codes_t),
                                             __builtin_astype(load_lanes(v, panel), codes_t));
}

// |y|^2 - 2 q.y, where `factor` is -2 times the unit of q.
ALWAYS_INLINE floats score_of(ints dot, floats unit, floats norm, floats factor) {
    return fma(to_floats(dot) * unit, factor, norm);
}

ALWAYS_INLINE floats least_of(floats a, floats b) { return a < b ? a : b; }  // b, if a is NaN.

// A bit for each lane whose flag is set.
ALWAYS_INLINE uint lane_bits(const ints flags[VECTORS]) {
    ints bits = 0, first_bits;
    UNROLLED(lane, LANES) first_bits[lane] = 1 << lane;
    UNROLLED(v, VECTORS) bits |= flags[v] & (first_bits << (v * LANES));
    uint mask = 0;
    UNROLLED(lane, LANES) mask |= bits[lane];
    return mask;
}

// A bit for each of a panel's scores that is at most the limit.
ALWAYS_INLINE uint lanes_at_most(const float* scores, float limit) {
    ints flags[VECTORS];
    UNROLLED(v, VECTORS) flags[v] = load_lanes(v, scores) <= limit;
    return lane_bits(flags);
}
