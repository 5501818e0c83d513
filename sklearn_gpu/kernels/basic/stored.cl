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
#define DEFINE_READS(stored_t, read_t, one, eight)                          \
    OVERLOADED read_t read_value(global const stored_t* at) { return one; } \
    OVERLOADED read_t##8 read_eight(global const stored_t* at) { return eight; }
#else
#define DEFINE_READS(stored_t, read_t, one, eight) \
    OVERLOADED read_t read_value(global const stored_t* at) { return one; }
#endif
#define DEFINE_PLAIN_READS(type) DEFINE_READS(type, type, *at, vload8(0, at))

DEFINE_READS(half, float, vload_half(0, at), vload_half8(0, at))
DEFINE_READS(bfloat, float, as_float((uint)at->bits << 16),
             as_float8(convert_uint8(vload8(0, (global const ushort*)at)) << 16))
DEFINE_PLAIN_READS(uchar)
DEFINE_PLAIN_READS(int)
DEFINE_PLAIN_READS(long)
DEFINE_PLAIN_READS(float)
DEFINE_READS(schar, int, *at, convert_int8(vload8(0, at)))
#ifndef double  // It is a macro on devices that lack it.
DEFINE_PLAIN_READS(double)
#endif

#undef READ_VALUE
#undef READ_EIGHT
#define READ_VALUE(row, j) read_value((row) + (j))
#define READ_EIGHT(row, j) read_eight((row) + (j))
