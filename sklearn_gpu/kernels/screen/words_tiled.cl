// A word of the tiled form: one float32, or two int16 codes that count a row's unit.
//   FEATURES_PER_WORD

#if FEATURES_PER_WORD == 1
#define unit_for_peak(peak) 1.0
#define code_of(value) ((double)(float)(value))
#define word_of(codes) ((float)(codes)[0])
#else
// The least power of two in which no code exceeds 32,767.
ALWAYS_INLINE double unit_for_peak(double peak) {
    return ldexp(1.0, ilogb(clamp(peak * (1 + 0x1p-14), 0x1p-100, 0x1p100)) - 14);
}
#define code_of(value) rint(value)
#define word_of(codes) ((int)((uint)(int)(codes)[0] & 0xffff | (uint)(int)(codes)[1] << 16))
#endif
