// The screen: float32 scores b^2 - 2 x.c of a row's point and each centre's, both times `scale`.
//
// A score is within share (a^2 + b^2) + slack of the scaled key less a^2, where a and b are the
// points' lengths. A low is a score less share b^2. See docs/exactness.md.
//
// `table` is [place][centre], and `squares` holds each b^2. Both have `width` centres, a multiple
// of 16, and the squares past the last centre are infinite.

typedef struct {
    double scale, unit;  // A value times one and then the other is a coordinate.
    double square;
    float share;
} Point;

// On the sphere, a row without a direction is at right angles to all.
ALWAYS_INLINE Point point_of(Row row, double scale) {
    const Point point = {
        row.scale,
        DIRECTIONS ? direction_from(row.scale, row.squared_length).inverse_length * scale : scale,
        (DIRECTIONS ? 1 : row.squared_length) * scale * scale, (row.n_stored + 16) * 0x1p-23f};
    return point;
}

ALWAYS_INLINE float scored_value(Point point, double value) {
    return (DIRECTIONS ? value * point.scale : value) * point.unit;
}

typedef struct {
    int centre;
    float least, second;
} Ranking;
