// Reading rows in a program where some are narrow. 16-bit floats are read as float.

typedef struct {
    ushort bits;  // The upper half of a float's.
} bfloat;

#ifdef __CUDACC__
#define OVERLOADED ALWAYS_INLINE
#else
#define OVERLOADED ALWAYS_INLINE __attribute__((overloadable))
#endif

#if GROUP == 1 && !defined(__CUDACC__)
#define DEFINE_READS(stored_t, read_t, one, MANY)                              \
    OVERLOADED read_t read_value(global const stored_t* at) { return one; }    \
    OVERLOADED read_t##8 read_8(global const stored_t* at) { return MANY(8); } \
    OVERLOADED read_t##16 read_16(global const stored_t* at) { return MANY(16); }
#else
#define DEFINE_READS(stored_t, read_t, one, MANY) \
    OVERLOADED read_t read_value(global const stored_t* at) { return one; }
#endif
#define PLAIN_LANES(n) vload##n(0, at)
#define HALF_LANES(n) vload_half##n(0, at)
#define BFLOAT_LANES(n) as_float##n(convert_uint##n(vload##n(0, (global const ushort*)at)) << 16)
#define SCHAR_LANES(n) convert_int##n(vload##n(0, at))
#define DEFINE_PLAIN_READS(type) DEFINE_READS(type, type, *at, PLAIN_LANES)

DEFINE_READS(half, float, vload_half(0, at), HALF_LANES)
DEFINE_READS(bfloat, float, as_float((uint)at->bits << 16), BFLOAT_LANES)
DEFINE_PLAIN_READS(uchar)
DEFINE_PLAIN_READS(int)
DEFINE_PLAIN_READS(long)
DEFINE_PLAIN_READS(float)
DEFINE_READS(schar, int, *at, SCHAR_LANES)
#ifndef double  // It is a macro on devices that lack it.
DEFINE_PLAIN_READS(double)
#endif

#undef READ_VALUE
#undef READ_LANES
#define READ_VALUE(row, j) read_value((row) + (j))
#define READ_LANES(n, row, j) PASTE(read_, n)((row) + (j))
