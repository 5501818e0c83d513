// Rounds a point to bytes around a centre. docs/exactness.md has the bound, and its symbols.

#define GREATEST_OFFSET 0x1p50
#define ROW_BIAS 128
#define LEAST_UNIT 0x1p-56f
#define UNDERFLOW_ERROR 0x1p-80  // eta
#define ROUNDER 0x1.8p23f        // Adding and subtracting it rounds to an integer.

// kappa: more than all of float32's rounding, as a share of the squared lengths involved.
ALWAYS_INLINE float rounding_share(int width) { return (width / 4 + 128) * 0x1p-24f; }

#define GREATER(a, b) ((a) > (b) ? (a) : (b))

ALWAYS_INLINE float4 sum_by_fours(float16 values) {
    const float8 eight = values.lo + values.hi;
    return eight.lo + eight.hi;
}

ALWAYS_INLINE float sum_of(float16 values) {
    const float4 four = sum_by_fours(values);
    return (four.x + four.z) + (four.y + four.w);
}

ALWAYS_INLINE float greatest_of(float16 values) {
    const float8 eight = GREATER(values.lo, values.hi);
    const float4 four = GREATER(eight.lo, eight.hi);
    const float2 two = GREATER(four.lo, four.hi);
    return GREATER(two.x, two.y);
}

// Coordinates j to j + 15 of the point, less the centre's.
ALWAYS_INLINE float16 offsets_at(global const double* point, global const double* centre, long j) {
#define HALF(i) \
    convert_float8(clamped(vload8(i, point + j) - vload8(i, centre + j), GREATEST_OFFSET))
    return (float16)(HALF(0), HALF(1));
}

// What a block's points don't exceed, around its centre. A row of `extents` has these three
// numbers in its first vector, then the greatest offsets, and then the least ones negated.
enum { RADIUS, LONGEST, MOST_MOVED, HIGHS = 16 };
#define LOWS(width) (HIGHS + PADDED(width))
#define EXTENT_SIZE(width) (HIGHS + 2L * PADDED(width))

// A panel's row of `numbers` has these for each of its rows. Units are stored times -2.
enum { UNITS, NORMS, LENGTHS, RESIDUALS, N_NUMBERS };
#define numbers_at(numbers, position) \
    ((numbers) + (position) / PANEL * (N_NUMBERS - 1) * PANEL + (position))

// The codes' length, and their distance from the offsets, are in units and rounded up.
typedef struct {
    float unit, length, residual;
} Rounded;

// Returns the unit in which no code exceeds `greatest`.
ALWAYS_INLINE float unit_for(global const float* offsets, int width, float greatest) {
    float16 peaks = 0;
    for (long j = 0; j < width; j += 16)
        peaks = GREATER(peaks, as_float16(as_int16(vload16(0, offsets + j)) & INT_MAX));
    return max(greatest_of(peaks) * (1 / greatest), LEAST_UNIT);
}

// The same for a tile or a panel. Where sums have 16 bits, neither the first two codes of each word
// of a run nor the last two are together longer than `longest`.
ALWAYS_INLINE float unit_for_runs(global const float* offsets, int width, float greatest,
                                  float longest) {
    const float unit = unit_for(offsets, width, greatest);
    if (!HAS_SHORT_SUMS) return unit;
    float2 most = 0;
    for (int first = 0; first < width; first += 4 * RUN) {
        float16 squares = 0;
        for (long j = first; j < min(first + 4 * RUN, width); j += 16)
            squares = fma(vload16(0, offsets + j), vload16(0, offsets + j), squares);
        const float4 four = sum_by_fours(squares);
        most = GREATER(most, four.even + four.odd);
    }
    return max(unit, sqrt(GREATER(most.x, most.y)) * (1 / longest));
}

ALWAYS_INLINE Rounded round_to_bytes(global const float* offsets, int width, float unit, int bias,
                                     global int* words) {
    const float inverse = 1 / unit, rounder = ROUNDER + bias, growth = 1 + rounding_share(width);
    float16 code_squares = 0, error_squares = 0;
    for (long j = 0; j < width; j += 16) {
        const float16 exact = vload16(0, offsets + j) * inverse;
        const float16 raised = exact + rounder, codes = raised - rounder;
        code_squares = fma(codes, codes, code_squares);
        error_squares = fma(exact - codes, exact - codes, error_squares);
        vstore4(as_int4(convert_uchar16(as_uint16(raised))), 0, words + j / 4);
    }
    const float length = sqrt(sum_of(code_squares)) * growth;
    const Rounded rounded = {unit, length,
                             (sqrt(sum_of(error_squares)) + length * 0x1p-20f) * growth};
    return rounded;
}

// A query's unit, a squared and rounded down, a rounded up, and r.
typedef struct {
    float unit, norm, length, residual;
} Coded;

ALWAYS_INLINE Coded coded_query(float norm, Rounded rounded, int width) {
    const float share = rounding_share(width);
    const Coded coded = {rounded.unit, norm * (1 - share), sqrt(norm) * (1 + share),
                         rounded.residual * rounded.unit};
    return coded;
}

// At most the squared distance between the points of a query and of the row with these numbers.
ALWAYS_INLINE float bound_of(Coded query, int dot, global const float* numbers) {
    const float most = dot * query.unit + query.residual * numbers[LENGTHS * PANEL] +
                       query.length * numbers[RESIDUALS * PANEL];
    return fma(most, numbers[UNITS * PANEL], numbers[NORMS * PANEL]) + query.norm;
}
