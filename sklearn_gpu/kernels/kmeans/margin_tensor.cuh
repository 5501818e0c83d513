// A first test of a row's lead, in float32, which spares most rows the full bound. It is the second
// limit of docs/exactness.md with the longest centre's errors, as a polynomial in a and r.

struct Margin {
    float constant, by_length, by_residual, radius, by_square, by_distance;

    // The extra 2^-10 covers the roundings in `is_cleared`. What overflows there fails the test.
    static __forceinline__ Margin of(Bound bound) {
        const Query none = {0, 0, 0};
        const double spare = 1 + 0x1p-10, delta = bound.growth - 1, zeta = bound.blur;
        const double longest = bound.radius, moved = displacement(bound, none, longest);
        const double errors =
            score_error(bound, none, longest) + packing_error(bound, none, longest);
        return {(float)(spare * (2 * errors + zeta * zeta + 2 * UNDERFLOW_ERROR)),
                (float)(spare * 4 * (bound.dot_error * longest + moved)),
                (float)(spare * 4 * (longest + moved)),
                (float)(longest + moved),
                (float)(3 * delta),
                (float)(3 * zeta)};
    }

    __forceinline__ bool is_cleared(float least, float second, float length, float residual) const {
        const float distance = length + residual + radius;  // T
        float margin = fma(by_length, length, fma(by_residual, residual, constant));
        margin = fma(fma(by_square, distance, by_distance), distance, margin);
        return second - least > fma(fabs(least) + fabs(second), 2 * (float)COLUMN_ERROR, margin);
    }
};
