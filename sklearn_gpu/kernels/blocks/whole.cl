// The bound at full width, for the pairs that a head lets pass. It spares most float64 keys.
//
// These codes are stored row by row, with ROW_BIAS added. A query gets its own when it first needs
// them in a block. They are within 64, so that no pair of products saturates.
//   HAS_WHOLE  whether the rows have them

typedef struct {
    global const int* words;
    global const float* numbers;
    global const double *centres, *origin;
    long n_words;
} Whole;

typedef struct {
    Coded coded;
    int excess;  // What the rows' bias adds to a product.
} WholeQuery;

ALWAYS_INLINE ints multiply_words(ints unsigned_codes, ints signed_codes) {
    return add_pairs(multiply_pairs(as_bytes(unsigned_codes), as_bytes(signed_codes)), (shorts)1);
}

ALWAYS_INLINE int sum_of_ints(ints values) {
    int sum = 0;
    UNROLLED(lane, LANES) sum += values[lane];
    return sum;
}

// `point` has room for the query's point, and then for its offsets.
static __attribute__((noinline)) WholeQuery code_whole_query(const Whole* whole, int block,
                                                             const Queries* all, long query,
                                                             global double* point,
                                                             global int* codes) {
    const int width = all->n_features;
    global float* offsets = (global float*)(point + PADDED(width));
    load_point(all->values + query * width, kept_direction(all->directions, query), width,
               whole->origin, all->scale, point);
    float16 squares = 0;
    for (long j = 0; j < width; j += 16) {
        const float16 own = offsets_at(point, whole->centres + (long)block * PADDED(width), j);
        vstore16(own, 0, offsets + j);
        squares = fma(own, own, squares);
    }
    for (long word = PADDED(width) / 4; word < whole->n_words; word++) codes[word] = 0;
    const Rounded rounded = round_to_bytes(offsets, width, unit_for(offsets, width, 64), 0, codes);
    ints excess = 0;
    for (long word = 0; word < whole->n_words; word += LANES)
        excess += multiply_words((ints)(ROW_BIAS * 0x01010101u), load_lanes(0, codes + word));
    const WholeQuery coded = {coded_query(sum_of(squares), rounded, width), sum_of_ints(excess)};
    return coded;
}

ALWAYS_INLINE float whole_bound(const Whole* whole, long position, WholeQuery query,
                                global const int* codes) {
    global const int* row = whole->words + position * whole->n_words;
    ints sums = 0;
    for (long word = 0; word < whole->n_words; word += LANES)
        sums += multiply_words(load_lanes(0, row + word), load_lanes(0, codes + word));
    return bound_of(query.coded, sum_of_ints(sums) - query.excess,
                    numbers_at(whole->numbers, position));
}
