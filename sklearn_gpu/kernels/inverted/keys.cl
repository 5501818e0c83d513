// Keys between sparse rows. They have the bits of distance.cl and direction.cl, because the zeros
// that they skip would change no running sum.
//   TERMS       the metric's: SQUARES, GAPS or PRODUCTS
//   DIRECTIONS  1 for cosine, whose rows are stored at their Direction's scale

#define SQUARES 0
#define GAPS 1
#define PRODUCTS 2

// What a feature that two rows share takes off half their key. y may be a vector of x's type.
#if TERMS == GAPS
#define SHARED_IN(type, x, y) max(min((x) < 0 ? -(y) : (y), fabs(x)), (type)0)
#else
#define SHARED_IN(type, x, y) ((x) * (y))
#endif
#define SHARED(x, y) SHARED_IN(float, x, y)

typedef struct {
    global const int* features;  // Rising.
    global const double* values;
    int n;
} SparseRow;

ALWAYS_INLINE SparseRow row_of(global const int* starts, global const int* features,
                               global const double* values, long row) {
    const SparseRow found = {features + starts[row], values + starts[row],
                             starts[row + 1] - starts[row]};
    return found;
}

// Counts the sorted numbers that are below one.
ALWAYS_INLINE int count_below(global const int* sorted, int n, int number) {
    int low = 0;
    while (n > 0) {
        const int step = n / 2;
        const bool is_below = sorted[low + step] < number;
        low += is_below ? step + 1 : 0;
        n = is_below ? n - step - 1 : step;
    }
    return low;
}

// The feature at which two rows go on from these places, or INT_MAX if no term is left.
ALWAYS_INLINE int next_feature(SparseRow x, int i, SparseRow y, int j, int terms) {
    if (terms == PRODUCTS && (i == x.n || j == y.n)) return INT_MAX;
    return min(i < x.n ? x.features[i] : INT_MAX, j < y.n ? y.features[j] : INT_MAX);
}

// A row's value in that feature. A product spares a branch that no CPU could predict.
ALWAYS_INLINE double take_value(SparseRow row, int* place, int feature) {
    if (*place == row.n) return 0;
    const int is_stored = row.features[*place] == feature;
    const double value = row.values[*place] * is_stored;
    *place += is_stored;
    return value;
}

ALWAYS_INLINE double term_of(double x, double y, int terms) {
    return terms == PRODUCTS ? x * y : terms == GAPS ? fabs(x - y) : squared_gap(x, y);
}

ALWAYS_INLINE double add_terms(SparseRow x, SparseRow y, int n_features, int terms) {
    double s[8] = {0};
    int i = 0, j = 0, feature;
    IN_ORDER while ((feature = next_feature(x, i, y, j, terms)) < n_features / 8 * 8) {
        s[feature & 7] += term_of(take_value(x, &i, feature), take_value(y, &j, feature), terms);
    }
    double total = COMBINE_ARRAY(s);
    IN_ORDER while ((feature = next_feature(x, i, y, j, terms)) < n_features) {
        total += term_of(take_value(x, &i, feature), take_value(y, &j, feature), terms);
    }
    return total;
}

// The sum of a row's squares, or with GAPS that of its magnitudes.
ALWAYS_INLINE double length_of(SparseRow row, int n_features, int terms) {
    const SparseRow zeros = {row.features, row.values, 0};
    return add_terms(row, zeros, n_features, terms);
}

// What sparse_key takes. For cosine, it first brings the values to their Direction's scale, in
// place.
ALWAYS_INLINE double prepared_length(SparseRow row, global double* values, int n_features) {
    if (DIRECTIONS) {
        const double power = scale_for_size(length_of(row, n_features, GAPS));
        for (int i = 0; i < row.n; i++) values[i] *= power;
    }
    return length_of(row, n_features, TERMS == GAPS ? GAPS : SQUARES);
}

ALWAYS_INLINE double sparse_key(SparseRow x, double x_length, SparseRow y, double y_length,
                                int n_features) {
    const double total = add_terms(x, y, n_features, TERMS);
    if (DIRECTIONS) return key_of_products(total, x_length * y_length);
    return TERMS == PRODUCTS ? 0.0 - total : total;
}

// At most the key of two rows that share no feature, and have up to n_values between them. It
// `is_exact` if either has a length of 0, since the other's terms are then added in their own
// order.
ALWAYS_INLINE double least_key_apart(double x_length, double y_length, long n_values,
                                     bool is_exact) {
    if (TERMS == PRODUCTS) return DIRECTIONS ? 2.0 : 0.0;
    return (x_length + y_length) * (is_exact ? 1 : 1 - (n_values + 16) * 0x1p-51);
}

ALWAYS_INLINE bool precedes(double key, int row, double other_key, int other_row) {
    return key < other_key || (key == other_key && row < other_row);
}
