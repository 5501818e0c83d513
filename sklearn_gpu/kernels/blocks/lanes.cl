// What the forms of a product of bytes share. A word is the codes of four coordinates.
//   LANES        32-bit lanes in a vector register
//   PANEL, TILE  rows of a panel, one per lane of two registers, and queries of a tile
//   TARGET       the attribute that lets a function use the form's instructions
//   MULTIPLY_PAIRS, ADD_PAIRS  LLVM's names for pmaddubsw and pmaddwd

// PoCL drops a kernel's attributes, so those instructions stay in functions of their own.
#define TARGETED TARGET static __attribute__((noinline))

// PoCL's own loads fall apart into small pieces where arithmetic follows.
#undef vload8
#undef vload16
#define LOAD(n, i, first)                                                                   \
    ({                                                                                      \
        typedef __typeof__(+*(first)) part __attribute__((ext_vector_type(n), aligned(4))); \
        ((global const part*)(first))[i];                                                   \
    })
#define vload8(i, first) LOAD(8, i, first)
#define vload16(i, first) LOAD(16, i, first)

#define load_lanes PASTE(vload, LANES)
#define store_lanes PASTE(vstore, LANES)
#define to_floats PASTE(convert_float, LANES)

typedef PASTE(int, LANES) ints;
typedef PASTE(float, LANES) floats;
typedef char bytes __attribute__((ext_vector_type(4 * LANES)));
typedef ushort shorts __attribute__((ext_vector_type(2 * LANES)));
#define as_bytes(words) __builtin_astype(words, bytes)

shorts multiply_pairs(bytes unsigned_codes, bytes signed_codes) __asm__(MULTIPLY_PAIRS);
ints add_pairs(shorts a, shorts b) __asm__(ADD_PAIRS);
int sign_bits(char16 flags) __asm__("llvm.x86.sse2.pmovmskb.128");
