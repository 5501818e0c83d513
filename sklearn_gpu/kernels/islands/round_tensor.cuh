// Rounds a row to float16 codes times a power of two, in the layout of screen/pack_tensor.cuh.

#define TOP_EXPONENT 15
#define UNIT_STEP 12
#define USUAL_EXPONENT 10  // Suits the rows that are from 2^-12 of their block's radius to all.

// Units come in steps, so that a tile's rows mostly share one.
ALWAYS_INLINE double unit_for(double squared_length) {
    const int excess = ilogb(squared_length) / 2 + 1 - TOP_EXPONENT - USUAL_EXPONENT;
    const int n_steps = (excess + 9 * UNIT_STEP - 1) / UNIT_STEP - 8;  // Up, though negative.
    return ldexp(1.0, USUAL_EXPONENT + n_steps * UNIT_STEP);
}

ALWAYS_INLINE Rounded round_row(Shifted row, double squared_length, bool stored, word_t* panel,
                                int lane, int n_words) {
    const double unit = stored ? unit_for(squared_length) : 1 << USUAL_EXPONENT, inverse = 1 / unit;
    double code_squares = 0, error_squares = 0;
    for (int piece = TEAM_RANK; piece < n_words / 4; piece += TEAM) {
        uint pairs[4] = {0};
#pragma unroll
        for (int j = 0; j < 8; j++) {
            const double value = shifted(row, 8 * piece + j) * inverse,
                         exact = stored ? value : 0.0;
            float code = exact;
            pairs[j / 2] |= round_to_half(&code) << j % 2 * 16;
            code_squares = fma((double)code, (double)code, code_squares);
            error_squares = fma(exact - code, exact - code, error_squares);
        }
        ((uint4*)panel)[(long)piece * PANEL + lane] =
            make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    }
    return {(float)unit, code_squares * unit * unit, error_squares * unit * unit};
}
