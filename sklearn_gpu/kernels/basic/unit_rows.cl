// Scales rows to length 1, in float64, after centring them if CENTRES.
//
// Two features are added, which are 0 for a row that has a direction. A row without one is 0 but
// for those two, which take the values given.

// FOR_EIGHT runs a statement on the values v of features j to j + 7. It may use AT on eight sums.
#if GROUP == 1
#define EIGHT_SUMS double8 s = 0
#define FOR_EIGHT(statement)                                   \
    {                                                          \
        const double8 v = convert_double8(vload8(0, row + j)); \
        statement;                                             \
    }
#define AT(s) s
#define STORE(value) vstore8(value, 0, unit + j)
#else
#define EIGHT_SUMS double s[8] = {0}
#define FOR_EIGHT(statement)                                 \
    _Pragma("unroll") for (int lane = 0; lane < 8; lane++) { \
        const double v = row[j + lane];                      \
        statement;                                           \
    }
#define AT(s) s[lane]
#define STORE(value) unit[j + lane] = value
#endif

#define FOR_EIGHTS IN_ORDER for (int j = 0; j + 8 <= n_features; j += 8)
#define FOR_LEFTOVERS(statement)                            \
    for (int j = n_features / 8 * 8; j < n_features; j++) { \
        const double v = row[j];                            \
        statement;                                          \
    }

// Adds up an expression of v, in the order of distance.cl.
#define SUM_FEATURES(total, value)           \
    {                                        \
        EIGHT_SUMS;                          \
        FOR_EIGHTS FOR_EIGHT(AT(s) += value) \
        total = COMBINE_ARRAY(s);            \
        FOR_LEFTOVERS(total += value)        \
    }
#define SHIFTED ((v - origin) * scale)

kernel void unit_rows(global const x_t* rows, long n_rows, int n_features, double first_mark,
                      double second_mark, global double* result) {
    FOR_EACH(i, n_rows) {
        global const x_t* row = rows + i * n_features;
        global double* unit = result + i * (n_features + 2);
        // Subtracting one of its values first keeps the digits of a row that is far from 0.
        const double origin = CENTRES ? row[0] : 0;
        double size, sum = 0, squared_length;
        SUM_FEATURES(size, fabs(v - origin))
        const double scale = size < 0x1p-400 ? 0x1p600 : 1;  // Squares must not vanish.
        if (CENTRES) SUM_FEATURES(sum, SHIFTED)
        const double mean = sum / n_features;
        SUM_FEATURES(squared_length, (SHIFTED - mean) * (SHIFTED - mean))
        const double length = sqrt(squared_length), divisor = length > 0 ? length : 1;
        FOR_EIGHTS FOR_EIGHT(STORE((SHIFTED - mean) / divisor))
        FOR_LEFTOVERS(unit[j] = (SHIFTED - mean) / divisor)
        unit[n_features] = length > 0 ? 0 : first_mark;
        unit[n_features + 1] = length > 0 ? 0 : second_mark;
    }
}
