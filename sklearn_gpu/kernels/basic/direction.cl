// The key that ranks rows, with the same bits on every device, and the point that stands for a row.
//
// For cosine and correlation the key is 2 - 2 x.y / sqrt((x.x)(y.y)), kept within 0 to 4. Each sum
// is float64, in the order of distance.cl. A row's point is its unit vector, so that the key is the
// squared distance between points, up to `key_blur`. Otherwise a row is its own point.
//   DIRECTIONS  0 for Euclidean distances, 1 for cosine, 2 for correlation

// The key if either row has no direction: a cosine distance of 1, or more than any correlation's.
#define KEY_WITHOUT_DIRECTION (DIRECTIONS == 1 ? 2.0 : 9.0)

typedef struct {
    double scale;         // A power of two, which keeps products of float64 values in range.
    double origin, mean;  // Subtracting a value first keeps the digits of a row that is far from 0.
    double squared_length, inverse_length;
    bool exists;  // Unless the row is zero or, for correlation, constant. NaN has one.
} Direction;

// These serve doubles and vectors of them.
#if DIRECTIONS == 2
#define CENTRED(direction, values) \
    ((values) * (direction).scale - (direction).origin - (direction).mean)
#elif DIRECTIONS
#define CENTRED(direction, values) ((values) * (direction).scale)
#else
#define CENTRED(direction, values) (values)
#endif
#define DEFINE_KEY_OF_PRODUCTS(name, type)                                       \
    ALWAYS_INLINE type name(type product, type squared_lengths) {                \
        const type key = 2.0 - 2.0 * (product / sqrt(squared_lengths));          \
        const type clamped = key < 0.0 ? (type)0 : key > 4.0 ? (type)4 : key;    \
        return squared_lengths == 0.0 ? (type)(KEY_WITHOUT_DIRECTION) : clamped; \
    }
DEFINE_KEY_OF_PRODUCTS(key_of_products, double)

ALWAYS_INLINE double coordinate(Direction direction, double value) {
    return DIRECTIONS ? CENTRED(direction, value) * direction.inverse_length : value;
}

#if GROUP == 1
ALWAYS_INLINE double8 coordinates(Direction direction, double8 values) {
    return DIRECTIONS ? CENTRED(direction, values) * direction.inverse_length : values;
}
#endif

// The power of two that brings a size to between 1 and 2, or as near as float64 allows.
ALWAYS_INLINE double scale_for_size(double size) {
    return as_double(max(2046 - (as_long(size) >> 52 & 0x7ff), (long)1) << 52);
}

// ADD_UP(total, TERM) adds a term over the features. TERM(AT) reads a row's value as AT(row).
#define VALUE_AT(row) ((double)READ_VALUE(row, j))
#if GROUP == 1
#define EIGHT_AT(row) READ_DOUBLES(row, j)
#define ADD_EIGHTS(total, TERM)                              \
    double8 s = 0;                                           \
    for (; j + 8 <= n_features; j += 8) s += TERM(EIGHT_AT); \
    total = COMBINE_SUMS(s.s0, s.s1, s.s2, s.s3, s.s4, s.s5, s.s6, s.s7)
#else
#define LANE_AT(row) ((double)READ_VALUE(row, j + lane))
#define ADD_EIGHTS(total, TERM)                                                          \
    double s[8] = {0};                                                                   \
    IN_ORDER for (; j + 8 <= n_features; j += 8) {                                       \
        _Pragma("unroll") for (int lane = 0; lane < 8; lane++) s[lane] += TERM(LANE_AT); \
    }                                                                                    \
    total = COMBINE_ARRAY(s)
#endif
#define ADD_UP(total, TERM)                                  \
    {                                                        \
        int j = 0;                                           \
        total = 0;                                           \
        if (n_features >= 8) {                               \
            ADD_EIGHTS(total, TERM);                         \
        }                                                    \
        for (; j < n_features; j++) total += TERM(VALUE_AT); \
    }

#define MAGNITUDE_TERM(AT) fabs(AT(row))
#define CENTRED_TERM(AT) CENTRED(direction, AT(row))
#define SQUARE_TERM(AT) (CENTRED_TERM(AT) * CENTRED_TERM(AT))
#define PRODUCT_TERM(AT) (CENTRED(of_x, AT(x)) * CENTRED(of_y, AT(y)))

// Products of float32 values are always in range, and scaling them would change no key.
#define DEFINE_DIRECTION_OF(name, row_t, ADD)                                                 \
    ALWAYS_INLINE Direction name(global const row_t* row, int n_features) {                   \
        Direction direction = {1, 0, 0, 1, 1, true};                                          \
        if (!DIRECTIONS) return direction;                                                    \
        double total;                                                                         \
        if (sizeof(row_t) == 8) {                                                             \
            ADD(total, MAGNITUDE_TERM)                                                        \
            direction.scale = scale_for_size(total);                                          \
        }                                                                                     \
        if (DIRECTIONS == 2) {                                                                \
            direction.origin = (double)READ_VALUE(row, 0) * direction.scale;                  \
            ADD(total, CENTRED_TERM)                                                          \
            direction.mean = total / n_features;                                              \
        }                                                                                     \
        ADD(total, SQUARE_TERM)                                                               \
        direction.squared_length = total;                                                     \
        direction.exists = total != 0;                                                        \
        direction.inverse_length = direction.exists ? 1 / sqrt(direction.squared_length) : 0; \
        return direction;                                                                     \
    }
DEFINE_DIRECTION_OF(direction_of_x, x_t, ADD_UP)
DEFINE_DIRECTION_OF(direction_of_y, y_t, ADD_UP)

ALWAYS_INLINE double key_between(Direction of_x, global const x_t* x, Direction of_y,
                                 global const y_t* y, int n_features) {
    if (!DIRECTIONS) return squared_distance(x, y, n_features);
    double product;
    ADD_UP(product, PRODUCT_TERM)
    return key_of_products(product, of_x.squared_length * of_y.squared_length);
}

// pair_key, for a row x that meets many others.
ALWAYS_INLINE double key_from(Direction of_x, global const x_t* x, global const y_t* y,
                              int n_features) {
    return key_between(of_x, x, direction_of_y(y, n_features), y, n_features);
}

ALWAYS_INLINE double pair_key(global const x_t* x, global const y_t* y, int n_features) {
    return key_from(direction_of_x(x, n_features), x, y, n_features);
}
