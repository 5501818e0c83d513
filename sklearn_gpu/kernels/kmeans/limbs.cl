// Sums of doubles that are exact, and so the same in any order.
//
// A value is cut into integer pieces of 32 bits: piece l counts units of 2^(bottom + 32 l). Each
// piece adds to a 64-bit limb, which has room for 2^31 of them. Sums are stored as
// [copy][cluster][limb][feature], with one more feature at the end for the weight.

#define LIMB_BITS 32

// Adding this rounds a value to the limb's unit, and leaves the count of units in the low bits.
ALWAYS_INLINE double rounder_of(int bottom, int limb) {
    return as_double((long)(bottom + LIMB_BITS * limb + 52 + 1023) << 52 | (long)1 << 51);
}

// Takes a limb's piece out of `rest`. It serves scalars and vectors.
#define TAKE_PIECE(piece, rest, rounder, as_integers)       \
    piece = as_integers(rest + rounder) - as_long(rounder); \
    rest -= (rest + rounder) - rounder

// A number held as the sum of two doubles.
typedef struct {
    double high, low;
} Wide;

ALWAYS_INLINE Wide add_wide(Wide sum, double value) {
    const double high = sum.high + value, taken = high - sum.high;
    const Wide result = {high, sum.low + ((sum.high - (high - taken)) + (value - taken))};
    return result;
}

// As ldexp, which is slow on CPUs. Two factors reach exponents that one double can't hold.
ALWAYS_INLINE double times_power_of_two(double value, int exponent) {
    const long first = exponent / 2, second = exponent - first;
    return value * as_double((first + 1023) << 52) * as_double((second + 1023) << 52);
}

// The value of one sum, over all its copies.
ALWAYS_INLINE Wide read_sum(global const long* first, int n_copies, long copy_size, int n_limbs,
                            long limb_size, int bottom) {
    Wide sum = {0, 0};
    for (int limb = n_limbs - 1; limb >= 0; limb--) {
        long count = 0;
        for (int copy = 0; copy < n_copies; copy++)
            count += first[copy * copy_size + limb * limb_size];
        const long low_half = count % ((long)1 << LIMB_BITS);
        sum = add_wide(sum, times_power_of_two(count - low_half, bottom + LIMB_BITS * limb));
        sum = add_wide(sum, times_power_of_two(low_half, bottom + LIMB_BITS * limb));
    }
    const Wide high_only = {sum.high, 0};
    return add_wide(high_only, sum.low);
}

ALWAYS_INLINE double divide_wide(Wide a, Wide b) {
    const double quotient = a.high / b.high;
    return quotient + ((fma(-quotient, b.high, a.high) + a.low) - quotient * b.low) / b.high;
}
