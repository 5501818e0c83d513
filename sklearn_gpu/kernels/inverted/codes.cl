// Stored values as float32 codes, with what bounds the error of their sums: see docs/sparse.md.
//   USUAL_CODE  the size that a typical value is scaled to
//   PANEL       rows that lie side by side in each dense column

#define LEAST_CODE 0x1p-39  // So no product and no sum of products is subnormal.
#define GREATEST_CODE 0x1p50
#define PADDING 0x1p-15  // One rounding of it covers raising a code to the least.
#define MOST_SCREENED_VALUES (1 << 22)

ALWAYS_INLINE double size_of(double value) { return TERMS == GAPS ? fabs(value) : value * value; }
ALWAYS_INLINE float root_of(double size) { return TERMS == GAPS ? size : sqrt(size); }

ALWAYS_INLINE float code_of(double value, double scale) {
    const double magnitude = fmin(fmax(fabs(value) * scale, LEAST_CODE), GREATEST_CODE);
    return value == 0 ? 0.0 : value < 0 ? -magnitude : magnitude;
}

typedef struct {
    double length;  // What sparse_key takes.
    double scale;   // From values to codes.
    double offset;  // The row's part of a score, with its share of the error.
} Coding;

// It prepares the row's values for their keys too.
ALWAYS_INLINE Coding coding_of(SparseRow row, global double* values, int n_features, double scale) {
    const double length = prepared_length(row, values, n_features);
    if (DIRECTIONS) scale = length > 0 ? USUAL_CODE / sqrt(length) : 0;
    double size = 0, padded = size_of(PADDING);
    for (int i = 0; i < row.n; i++) {
        size += size_of(values[i] * scale);
        padded += size_of(fabs(values[i]) * scale + PADDING);
    }
    const double error = (row.n + 32.0) * 0x1p-23 * padded;
    const double offset = (error - (TERMS == PRODUCTS ? 0 : size)) / 2;
    const bool is_screened = padded <= size_of(GREATEST_CODE) && row.n <= MOST_SCREENED_VALUES;
    const Coding coding = {length, scale, is_screened ? offset : (double)INFINITY};
    return coding;
}

ALWAYS_INLINE long place_in_columns(int row, int column, int n_columns) {
    return ((long)(row / PANEL) * n_columns + column) * PANEL + row % PANEL;
}

kernel void encode_rows(global const int* starts, global const int* features, global double* values,
                        long n_rows, int n_features, double scale, global float* codes,
                        global double* lengths, global float* offsets) {
    FOR_EACH(i, n_rows) {
        const SparseRow row = row_of(starts, features, values, i);
        const Coding coding = coding_of(row, values + starts[i], n_features, scale);
        for (int at = starts[i]; at < starts[i + 1]; at++)
            codes[at] = code_of(values[at], coding.scale);
        lengths[i] = coding.length;
        offsets[i] = coding.offset;
    }
}

// Writes some lists out as columns, which start as zeros.
kernel void fill_columns(global const int* lists, int n_columns, global const int* list_starts,
                         global const int* listed_rows, global const float* listed_codes,
                         global float* columns) {
    for (int column = 0; column < n_columns; column++) {
        const int first = list_starts[lists[column]];
        FOR_EACH(i, list_starts[lists[column] + 1] - first) {
            const int row = listed_rows[first + i];
            columns[place_in_columns(row, column, n_columns)] = listed_codes[first + i];
        }
    }
}

// A row's head is its part in the columns. SHARED of two heads' norms bounds their sum of SHARED.
kernel void measure_heads(global const float* columns, int n_columns, long n_rows,
                          global float* head_norms) {
    FOR_EACH(row, n_rows) {
        double size = 0;
        for (int column = 0; column < n_columns; column++)
            size += size_of(columns[place_in_columns(row, column, n_columns)]);
        head_norms[row] = root_of(size);
    }
}
