// `read_sum` and `divide_wide` for eight features at once, with the same bits.

typedef struct {
    double8 high, low;
} Wides;

ALWAYS_INLINE Wides add_wides(Wides sum, double8 value) {
    const double8 high = sum.high + value, taken = high - sum.high;
    return (Wides){high, sum.low + ((sum.high - (high - taken)) + (value - taken))};
}

// For integers below 2^51, which AVX2 has no instruction to convert.
ALWAYS_INLINE double8 scaled(long8 integers, int exponent) {
    const double8 values = as_double8(integers + as_long(0x1.8p52)) - 0x1.8p52;
    const long first = exponent / 2, second = exponent - first;
    return values * as_double((first + 1023) << 52) * as_double((second + 1023) << 52);
}

ALWAYS_INLINE double8 eight_means(global const long* first, int n_copies, long copy_size,
                                  int n_limbs, long limb_size, int bottom, Wide weight) {
    Wides sum = {0, 0};
    for (int limb = n_limbs - 1; limb >= 0; limb--) {
        long8 count = 0;
        for (int copy = 0; copy < n_copies; copy++)
            count += vload8(0, first + copy * copy_size + limb * limb_size);
        const long8 high_half = count / ((long)1 << LIMB_BITS);
        sum = add_wides(sum, scaled(high_half, bottom + LIMB_BITS * (limb + 1)));
        sum = add_wides(sum, scaled(count - (high_half << LIMB_BITS), bottom + LIMB_BITS * limb));
    }
    sum = add_wides((Wides){sum.high, 0}, sum.low);
    const double8 quotient = sum.high / weight.high;
    return quotient + ((fma(-quotient, weight.high, sum.high) + sum.low) - quotient * weight.low) /
                          weight.high;
}
