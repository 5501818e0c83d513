// Packs each row as float16 codes times a power of two, in pieces of 8 features.
//   N_SHARERS  threads that take a row together, up to a warp
//
// A row's greatest code is from 2^3 to 2^15, so units come in steps of 2^12. Most rows then have
// the usual unit, which suits the frame's greatest values, and a tile of them is cheaper to score.

#define TOP_EXPONENT 15
#define UNIT_STEP 12
#define USUAL_EXPONENT 34

ALWAYS_INLINE double add_over_row(double value) {
#pragma unroll
    for (int gap = 1; gap < N_SHARERS; gap *= 2) value += __shfl_xor_sync(0xffffffffu, value, gap);
    return value;
}

template <class T>
ALWAYS_INLINE double read_through_cache(const T* at) {
    if constexpr (sizeof(T) == 2) {  // __ldg takes no 16-bit floats.
        const T value = {__ldg(&at->bits)};
        return READ_VALUE(&value, 0);
    } else {
        return __ldg(at);
    }
}

// A point needs no particular order of summation, so the threads share its sums too.
#define ADD_UP_BY_SHARERS(total, TERM)                                                       \
    {                                                                                        \
        total = 0;                                                                           \
        for (int first = ITEM % N_SHARERS * 8; first < n_features; first += 8 * N_SHARERS) { \
            _Pragma("unroll") for (int i = 0; i < 8; i++) {                                  \
                const int j = min(first + i, n_features - 1);                                \
                const double term = TERM(VALUE_AT);                                          \
                total += j == first + i ? term : 0.0;                                        \
            }                                                                                \
        }                                                                                    \
        total = add_over_row(total);                                                         \
    }
DEFINE_DIRECTION_OF(shared_direction_of, x_t, ADD_UP_BY_SHARERS)

// Reads a piece of a point, less the origin. The cache answers 16 bytes as soon as 4, so pieces
// that `are_aligned` floats take few loads. Without a branch around them, they are all in flight
// together.
ALWAYS_INLINE void read_piece(const x_t* row, Direction direction, const double* origin, int first,
                              int n_features, bool are_aligned, double scale, double (&piece)[8]) {
    if (sizeof(x_t) == 4 && are_aligned) {
        const int valid = min(first, n_features - 8);
        alignas(16) float values[8];
        alignas(16) double origins[8];
        UNROLLED(i, 2) ((float4*)values)[i] = __ldg((const float4*)(row + valid) + i);
        UNROLLED(i, 4) ((double2*)origins)[i] = __ldg((const double2*)(origin + valid) + i);
        UNROLLED(j, 8)
            piece[j] =
                (coordinate(direction, values[j]) - origins[j]) * (first == valid ? scale : 0);
        return;
    }
    UNROLLED(j, 8) {
        const int valid = min(first + j, n_features - 1);
        piece[j] =
            (coordinate(direction, read_through_cache(row + valid)) - __ldg(origin + valid)) *
            (first + j == valid ? scale : 0);
    }
}

kernel void pack(global const x_t* rows, long n_rows, int n_features, long step,
                 global const double* origin, double scale, int are_queries, int panel_rows,
                 int n_words, global word_t* words, global float* units, global float* norms,
                 global float* residuals, global float* extremes) {
    if (scale == 0) scale = origin[n_features];  // The host doesn't know it yet.
    Extremes seen = {0, 0};
    const long n_positions = CEIL_DIV(n_rows, panel_rows) * panel_rows;
    const int share = ITEM % N_SHARERS;
    const bool are_aligned = ((ulong)rows | (ulong)origin | 2 * n_features) % 16 == 0;
    for (long position = get_global_id(0) / N_SHARERS; position < n_positions;
         position += get_global_size(0) / N_SHARERS) {
        const bool is_padding = position >= n_rows;
        global const x_t* row =
            rows + (step == 1 ? min(position, n_rows - 1) : position * step % n_rows) * n_features;
        const Direction direction = shared_direction_of(row, n_features);
        const double mark = mark_of(direction, are_queries, scale);
        double shifted[8];
        const auto read = [&](int first) {
            read_piece(row, direction, origin, first, n_features, are_aligned,
                       is_padding ? 0 : scale, shifted);
        };

        double squares = 0, peak = 0;
        for (int first = 8 * share; first < n_features; first += 8 * N_SHARERS) {
            read(first);
            UNROLLED(j, 8) {
                squares = fma(shifted[j], shifted[j], squares);
                peak = fmax(peak, fabs(shifted[j]));
            }
        }
        squares = add_over_row(squares);
#pragma unroll
        for (int gap = 1; gap < N_SHARERS; gap *= 2)
            peak = fmax(peak, __shfl_xor_sync(0xffffffffu, peak, gap));
        const bool stored = is_stored(squares);
        const int room = USUAL_EXPONENT + TOP_EXPONENT - ((int)(as_long(peak) >> 52) - 1022);
        const int n_steps =
            (room + 2 * UNIT_STEP) / UNIT_STEP - 2;  // Rounded down, though negative.
        const long exponent = USUAL_EXPONENT - (stored ? n_steps * UNIT_STEP : 0);
        const double unit = as_double((1023 + exponent) << 52),
                     inverse = as_double((1023 - exponent) << 52);

        const int lane = position & (panel_rows - 1);
        uint4* pieces = (uint4*)(words + (position - lane) * n_words) + lane;
        double code_squares = 0, error_squares = 0;
        for (int piece = share; piece < n_words / 4; piece += N_SHARERS) {
            uint pairs[4] = {0};
            read(8 * piece);
#pragma unroll
            for (int j = 0; j < 8; j++) {
                const double value = shifted[j] * inverse, exact = stored ? value : 0.0;
                float rounded = exact;
                pairs[j / 2] |= round_to_half(&rounded) << j % 2 * 16;
                const double code = rounded;
                code_squares = fma(code, code, code_squares);
                error_squares = fma(exact - code, exact - code, error_squares);
            }
            pieces[(long)piece * panel_rows] = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
        }
        code_squares = add_over_row(code_squares);
        error_squares = add_over_row(error_squares);
        if (share != 0) continue;
        units[position] = unit;
        if (stored)
            describe_stored(code_squares * unit * unit + mark, error_squares * unit * unit,
                            norms + position, residuals + position, &seen);
        else
            describe_unstored_with_mark(is_padding, squares, mark, norms + position,
                                        residuals + position, &seen);
    }
    seen.residual_ratio = as_float(__reduce_max_sync(0xffffffffu, as_int(seen.residual_ratio)));
    seen.norm = as_float(__reduce_max_sync(0xffffffffu, as_int(seen.norm)));
    if (ITEM % 32 == 0) publish(seen, extremes);
}
