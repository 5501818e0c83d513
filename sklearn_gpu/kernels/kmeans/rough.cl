// Squared distances by direct differences, in the rows' own precision: see docs/exactness.md.

// What rounding and underflow can make of a squared distance.
ALWAYS_INLINE double rough_limit(double known, int n_features) {
    return (known + n_features * 0x1p-126) * (1 / fmax(1 - (n_features + 16.0) * 0x1p-23, 0.0));
}

// Float64 puts a pair whose rough distance exceeds this behind one whose is `least`.
ALWAYS_INLINE float limit_beside(float least, int n_features) {
    return rough_limit(rough_limit(least, n_features), n_features);
}
