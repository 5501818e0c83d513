// A row in a block's frame, and what rounding makes of it.

typedef struct {
    global const x_t* values;
    Direction direction;
    global const double* origin;
    double scale;
    int n_features;
} Shifted;

// Zero past the last feature. Without a branch around them, loads are in flight together.
ALWAYS_INLINE double shifted(Shifted row, int j) {
    const int valid = min(j, row.n_features - 1);
    return (coordinate(row.direction, READ_VALUE(row.values, valid)) - row.origin[valid]) *
           (j == valid ? row.scale : 0);
}

// The sums are one item's share of its team's.
typedef struct {
    float unit;
    double squared_norm, squared_residual;
} Rounded;
