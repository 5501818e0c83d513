// Reading rows in a program where some are narrow. 16-bit floats are read as float.
//   HAS_AVX512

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

#if GROUP == 1 && HAS_AVX512 && !defined(double)
// Left to itself, Intel's compiler takes floats out of a register four at a time.
double8 widen_floats(float8 values, double8 unmasked, uchar mask,
                     int rounding) __asm__("llvm.x86.avx512.mask.cvtps2pd.512");
OVERLOADED double8 doubles_of(float8 values) { return widen_floats(values, 0, 255, 4); }
OVERLOADED double8 doubles_of(uchar8 values) { return convert_double8(values); }
OVERLOADED double8 doubles_of(int8 values) { return convert_double8(values); }
OVERLOADED double8 doubles_of(double8 values) { return values; }

#undef READ_DOUBLES
#define READ_DOUBLES(row, j) doubles_of(READ_EIGHT(row, j))
#endif
