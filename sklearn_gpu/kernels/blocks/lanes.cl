// What the forms of a product of bytes share. A word is the codes of four coordinates.
//   LANES        32-bit lanes in a vector register
//   PANEL, TILE  rows of a panel, one per lane of two registers, and queries of a tile
//   TARGET       the attribute that lets a function use the form's instructions

// PoCL drops a kernel's attributes, so those instructions stay in functions of their own.
#define TARGETED TARGET static __attribute__((noinline))

#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
#define load_lanes PASTE(vload, LANES)
#define store_lanes PASTE(vstore, LANES)
#define to_floats PASTE(convert_float, LANES)

typedef PASTE(int, LANES) ints;
typedef PASTE(float, LANES) floats;
