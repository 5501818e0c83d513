// Rounding to float16.

#define LEAST_HALF 0x1p-14f  // Lesser codes would be subnormal, and are stored as zero.

// Returns the float16 bits, and replaces the value by what they hold.
ALWAYS_INLINE uint round_to_half(float* value) {
    ushort bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(fabs(*value) < LEAST_HALF ? 0.0f : *value));
    asm("cvt.f32.f16 %0, %1;" : "=f"(*value) : "h"(bits));
    return bits;
}
