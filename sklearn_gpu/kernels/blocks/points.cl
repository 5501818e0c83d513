// The point that stands for a row, in float64, padded with zeros to whole vectors of 16.
//
// Clamping brings no two values further apart, so it keeps every later sum in range at no risk.

#define GREATEST_COORDINATE 0x1p100
#define PADDED(width) (CEIL_DIV(width, 16) * 16)

ALWAYS_INLINE double8 clamped(double8 values, double greatest) {
    values = values < greatest ? values : greatest;
    return values > -greatest ? values : -greatest;
}

ALWAYS_INLINE double sum_of_doubles(double8 eight) {
    const double4 four = eight.lo + eight.hi;
    return (four.x + four.z) + (four.y + four.w);
}

// Directions are kept, in tensors of float64, since a key would take several passes to find them.
ALWAYS_INLINE void keep_direction(global double* directions, long i, Direction direction) {
    if (DIRECTIONS) ((global Direction*)directions)[i] = direction;
}

ALWAYS_INLINE Direction kept_direction(global const double* directions, long i) {
    Direction kept = {1, 0, 0, 1, 1, true};
    if (DIRECTIONS) kept = ((global const Direction*)directions)[i];
    if (sizeof(x_t) < 8 && sizeof(y_t) < 8) kept.scale = 1;  // So the compiler knows it.
    return kept;
}

// Writes the row's values or its direction, less the origin, and scaled.
ALWAYS_INLINE void load_point(global const x_t* row, Direction direction, int n_features,
                              global const double* origin, double scale, global double* point) {
    const int whole = n_features / 8 * 8;
    for (long j = 0; j < whole; j += 8) {
        const double8 values = coordinates(direction, READ_DOUBLES(row, j));
        vstore8(clamped((values - vload8(0, origin + j)) * scale, GREATEST_COORDINATE), 0,
                point + j);
    }
    for (long j = whole; j < PADDED(n_features); j += 8) {
#define LANE(i) \
    j + i < n_features ? coordinate(direction, READ_VALUE(row, j + i)) - origin[j + i] : 0.0
        const double8 values =
            (double8)(LANE(0), LANE(1), LANE(2), LANE(3), LANE(4), LANE(5), LANE(6), 0.0);
        vstore8(clamped(values * scale, GREATEST_COORDINATE), 0, point + j);
    }
}
