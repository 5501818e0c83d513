// A row's stand-in, and the bound that a key puts on stand-ins. points.py has the constants.
//   STAND_IN  one of the kinds below
//   point_t   in which stand-ins are stored

#define SCALED 1    // (x - origin) * scales
#define WHITENED 2  // That, times a matrix.
#define ON_SPHERE 3
#define EXTENDED 4  // For products: scaled into the unit ball, and onto a sphere by a last feature.

#define N_COORDINATES(n_features) \
    (STAND_IN == ON_SPHERE ? 3 : (n_features) + (STAND_IN == EXTENDED))
#define LEAST_LENGTH 0x1p-400  // Shorter rows' products may underflow.

// Places among the constants. The first is the greatest margin of any fitted row.
enum {
    ROWS_MARGIN,
    STRETCH,
    LEAST_REACH,
    ROWS_SHARE,
    ROUNDING,
    BLUR,
    GREATEST_COORDINATE,
    EXPONENT,
    GREATEST_GAP,
    N_CONSTANTS
};

// The constants are followed by the origin, the scales, any matrix, and the metric's own weights.
ALWAYS_INLINE global const double* vector_of(global const double* c, int n_features, long i) {
    return c + N_CONSTANTS + i * PADDED(n_features);
}

ALWAYS_INLINE global const double* weights_of(global const double* c, int n_features) {
    return vector_of(c, n_features, STAND_IN == WHITENED ? 2 + n_features : 2);
}

// Only the high word is raised, which is enough for an upper bound and needs no 64-bit atomics.
ALWAYS_INLINE void raise_rows_margin(global double* c, double margin) {
    global int* high_word = (global int*)c + 1;
    const int raised = min((int)(as_long(margin) >> 32) + 1, 0x7ff00000);
    if (peek(high_word) < raised) atomic_max(high_word, raised);
}

ALWAYS_INLINE double length_of(global const x_t* row, int n_features) {
    double total = 0;
    for (int j = 0; j < n_features; j++) total += (double)READ_VALUE(row, j) * READ_VALUE(row, j);
    return sqrt(total);
}

ALWAYS_INLINE double scaled_value(global const double* c, global const x_t* row, int n_features,
                                  int j) {
    return (READ_VALUE(row, j) - vector_of(c, n_features, 0)[j]) * vector_of(c, n_features, 1)[j];
}

// Writes up to eight coordinates, from `first` on, and returns their part of the row's margin. For
// products, that margin is the row's `length`.
ALWAYS_INLINE double place_eight(global const double* c, global const x_t* row, int n_features,
                                 int first, bool is_query, double length, double* eight) {
#if STAND_IN == ON_SPHERE
    const double latitude = READ_VALUE(row, 0), longitude = READ_VALUE(row, 1);
    const double radius = cos(latitude), size = fabs(latitude) + fabs(longitude);
    eight[0] = radius * cos(longitude), eight[1] = radius * sin(longitude);
    eight[2] = sin(latitude);
    return radius >= 0 && size <= 16 ? 0x1p-42 : 0x1p-21 * sqrt(1 + size);
#elif STAND_IN == EXTENDED
    const double unit = 1 / fmax(is_query ? length : c[ROWS_MARGIN], LEAST_LENGTH);
    const double last = is_query ? 0.0 : sqrt(fmax(1 - (length * unit) * (length * unit), 0.0));
    UNROLLED(i, 8) eight[i] = first + i < n_features ? READ_VALUE(row, first + i) * unit : last;
    return first ? 0.0 : length;
#else
    double margin = 0, sums[8] = {0};
    for (int j = 0; STAND_IN == WHITENED && j < n_features; j++) {
        const double value = scaled_value(c, row, n_features, j);
        ADD_MULTIPLE(sums, value, vector_of(c, n_features, 2 + j) + first);
    }
    UNROLLED(i, 8) {
        if (first + i >= n_features) continue;
        const double scaled = scaled_value(c, row, n_features, first + i);
        const double value = STAND_IN == WHITENED ? sums[i] : scaled, most = c[GREATEST_COORDINATE];
        eight[i] = value > most ? most : value < -most ? -most : value;  // A gap stays NaN.
        if (value == value) margin += c[ROUNDING] * fabs(value);
        if (STAND_IN == WHITENED) margin += c[BLUR] * fabs(scaled);
    }
    return margin;
#endif
}

// A sine is slow, and most arcs are short.
ALWAYS_INLINE double chord_of(double arc) {
    const double square = arc * arc;
    if (arc < 0.125) return arc - arc * square * (1.0 / 24 - square * (1.0 / 1920));
    return arc < 3.1415 ? 2 * sin(arc / 2) : 2.0;
}

// No row with this key or a lesser one has a stand-in farther than this from the query's.
ALWAYS_INLINE double reach_of(global const double* c, double margin, double key) {
#if STAND_IN == EXTENDED
    if (margin < LEAST_LENGTH) return (double)INFINITY;
    const double cosine = -key / (margin * fmax(c[ROWS_MARGIN], LEAST_LENGTH));
    return sqrt(fmax(2 - 2 * cosine + c[LEAST_REACH], 0.0));
#else
    const double others = c[ROWS_SHARE] > 0 ? c[ROWS_MARGIN] : margin;
    const double distance = STAND_IN == ON_SPHERE ? chord_of(key) : key;
    return distance * c[STRETCH] + margin + others + c[LEAST_REACH];
#endif
}
