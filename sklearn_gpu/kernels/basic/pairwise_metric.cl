// A formula of metrics.py, as the functions that both forms of the pairwise kernel call.
//   real  double, or a vector of doubles

ALWAYS_INLINE real raised(real base, double p) {
#if GROUP == 1 && defined(POCL_DEVICE_ADDRESS_BITS)
    // In PoCL's pow of a vector, a lane that is zero or out of range spoils others.
    double* lanes = (double*)&base;
    IN_ORDER for (int i = 0; i < sizeof(real) / 8; i++) lanes[i] = pow(lanes[i], p);
    return base;
#else
    return pow(base, (real)p);
#endif
}

ALWAYS_INLINE real term(real x, real y, double w, double p) { return TERM; }
ALWAYS_INLINE real second_term(real x, real y) { return SECOND_TERM; }
ALWAYS_INLINE real fold(real a, real b) { return FOLD; }
DEFINE_KEY_OF_PRODUCTS(keys_of_products, real)

// In the order of COMBINE_SUMS.
#define FOLD_ARRAY(s) \
    fold(fold(fold(s[0], s[1]), fold(s[2], s[3])), fold(fold(s[4], s[5]), fold(s[6], s[7])))

ALWAYS_INLINE real haversine(real angle) { return sin(0.5 * angle) * sin(0.5 * angle); }
ALWAYS_INLINE real arc_of(real h) { return h != h ? h : 2.0 * asin(sqrt(fmin(fmax(h, 0.0), 1.0))); }

#ifdef POWER
// Powers overflow and underflow long before distances do. Such a pair is measured again, in units
// of its greatest gap.
ALWAYS_INLINE double mended(double distance, double total, global const x_t* x, global const y_t* y,
                            int n_features, global const weight_t* weights, double p) {
    if (total > 0x1p-900 && total < (double)INFINITY) return distance;
    double unit = 0, sum = 0;
    for (int j = 0; j < n_features; j++)
        if (WEIGHT(j) > 0) unit = fmax(unit, fabs((double)READ_VALUE(x, j) - READ_VALUE(y, j)));
    if (unit == 0) unit = 1;  // Each gap is 0, or NaN.
    for (int j = 0; j < n_features; j++)
        if (WEIGHT(j) > 0)
            sum += WEIGHT(j) * pow(fabs((double)READ_VALUE(x, j) - READ_VALUE(y, j)) / unit, p);
    return unit * pow(sum, 1 / p);
}
#endif
