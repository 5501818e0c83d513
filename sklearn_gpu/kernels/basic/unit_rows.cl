// Scales rows to length 1, in float64, after centring them if CENTRES.
//
// Two features are added, which are 0 for a row that has a direction. A row without one is 0 but
// for those two, which take the values given.

// Intel's loop vectoriser crashes on the sums below.
#ifdef __clang__
#define AS_WRITTEN _Pragma("clang loop vectorize(disable)")
#else
#define AS_WRITTEN
#endif

// Adds up an expression of j, in the order of distance.cl.
#define SUM_FEATURES(total, value) \
    { \
        double s[8] = {0}; \
        AS_WRITTEN for (int first = 0; first + 8 <= n_features; first += 8) \
            _Pragma("unroll") for (int lane = 0; lane < 8; lane++) { \
                const int j = first + lane; \
                s[lane] += value; \
            } \
        total = COMBINE_ARRAY(s); \
        for (int j = n_features / 8 * 8; j < n_features; j++) total += value; \
    }
#define SHIFTED ((row[j] - origin) * scale)

kernel void unit_rows(global const x_t* rows, long n_rows, int n_features, double first_mark,
                      double second_mark, global double* result) {
    FOR_EACH(i, n_rows) {
        global const x_t* row = rows + i * n_features;
        global double* unit = result + i * (n_features + 2);
        // Subtracting one of its values first keeps the digits of a row that is far from 0.
        const double origin = CENTRES ? row[0] : 0;
        double size, sum = 0, squared_length;
        SUM_FEATURES(size, fabs(row[j] - origin))
        const double scale = size < 0x1p-400 ? 0x1p600 : 1;  // Squares must not vanish.
        if (CENTRES) SUM_FEATURES(sum, SHIFTED)
        const double mean = sum / n_features;
        SUM_FEATURES(squared_length, (SHIFTED - mean) * (SHIFTED - mean))
        const double length = sqrt(squared_length), divisor = length > 0 ? length : 1;
        for (int j = 0; j < n_features; j++) unit[j] = (SHIFTED - mean) / divisor;
        unit[n_features] = length > 0 ? 0 : first_mark;
        unit[n_features + 1] = length > 0 ? 0 : second_mark;
    }
}
