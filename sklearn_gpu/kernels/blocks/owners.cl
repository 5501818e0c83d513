// Each row's nearest centre so far. The centres are the queries here, and only the rows have
// limits.
//
// A row belongs to one core. `ids` has its label by position, and `keys` the range of its key.
// Pairs are told apart in the rows' own precision, and measured in float64 if their ranges meet.
// A range widens as its centre drifts, and a row remembers how far its last few rivals were. So it
// is read again only once one of them may have come near.

#define ROUGH_ROUNDING (sizeof(x_t) == 4 ? 0x1p-23 : 0x1p-52)
#define LEAST_NORMAL (sizeof(x_t) == 4 ? 0x1p-126 : 0x1p-1022)

#define WIDENED -INFINITY  // The low end of such a range.

typedef PASTE(x_t, 8) x8;

typedef struct {
    double low, high;
} KeyRange;

// `counts` has these by position. A centre's *travel* is at least the sum of its drifts.
typedef struct {
    int numbers[8];      // Plus one.
    float distances[8];  // At most each one's distance plus its travel, when it was measured.
} Rivals;

// Returns 8 if the centre isn't there.
ALWAYS_INLINE int place_among(global const Rivals* rivals, int centre) {
    const char8 found = convert_char8(vload8(0, rivals->numbers) == centre + 1);
    return __builtin_ctz(sign_bits((char16)(found, (char8)-1)));
}

ALWAYS_INLINE bool is_known_to_lose(const Queries* all, int centre, long position) {
    global const Rivals* rivals = (global const Rivals*)all->counts + position;
    const int place = place_among(rivals, centre);
    const float distance = rivals->distances[place % 8] - all->travels[centre];
    return (centre == all->ids[position]) |
           ((place < 8) & (distance > 0) & (distance * distance > all->row_limits[position]));
}

// A newcomer takes any place: the bits of its key serve as a draw.
ALWAYS_INLINE void remember(const Queries* all, int centre, long position, double key) {
    global Rivals* rivals = (global Rivals*)all->counts + position;
    const int known = place_among(rivals, centre),
              place = known < 8 ? known : as_long(key) >> 33 & 7;
    const double distance = sqrt(key) * all->scale + all->travels[centre];
    rivals->numbers[place] = centre + 1;
    rivals->distances[place] = (distance < 0x1p100 ? distance : 0x1p100) * (1 - 0x1p-22);
}

#define ROUGH_TERM(x, y, sum) (DIRECTIONS ? fma(x, y, sum) : fma((x) - (y), (x) - (y), sum))

// The squared distance or, for directions, the dot product.
ALWAYS_INLINE x_t rough_sum(global const x_t* x, global const y_t* y, int n_features) {
    x8 sums[4] = {0, 0, 0, 0};
    long j = 0;
    for (; j + 32 <= n_features; j += 32)
        UNROLLED(i, 4) sums[i] = ROUGH_TERM(vload8(i, x + j), vload8(i, y + j), sums[i]);
    for (; j + 8 <= n_features; j += 8)
        sums[0] = ROUGH_TERM(vload8(0, x + j), vload8(0, y + j), sums[0]);
    const x8 eight = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    const PASTE(x_t, 4) four = eight.lo + eight.hi;
    x_t sum = (four.x + four.z) + (four.y + four.w);
#pragma nounroll
    for (; j < n_features; j++) sum = ROUGH_TERM(x[j], y[j], sum);
    return sum;
}

static __attribute__((noinline)) KeyRange exact_range(const Queries* all, int centre, int row) {
    const Pair pair = pair_of(all, centre, row);
    const double key = key_between(pair.of_x, pair.x, pair.of_y, pair.y, all->n_features);
    return (KeyRange){key, key};
}

ALWAYS_INLINE KeyRange rough_range(const Queries* all, int centre, int row) {
    const Pair pair = pair_of(all, centre, row);
    const double sum = rough_sum(pair.x, pair.y, all->n_features);
    const double share = (all->n_features + 16) * ROUGH_ROUNDING,
                 lost = all->n_features * LEAST_NORMAL;
    KeyRange range = {(sum - lost) * (1 - share), (sum + lost) * (1 + 2 * share)};
    if (DIRECTIONS) {
        const double inverse = (pair.of_x.inverse_length * pair.of_x.scale) *
                               (pair.of_y.inverse_length * pair.of_y.scale);
        const double key = 2 - 2 * sum * inverse, error = 4 * (share + lost * inverse);
        range = (KeyRange){key - error, key + error};
    }
    return fabs(range.high) < INFINITY ? range : exact_range(all, centre, row);
}

ALWAYS_INLINE void set_owner(const Queries* all, long position, int centre, KeyRange range) {
    all->ids[position] = centre;
    ((global KeyRange*)all->keys)[position] = range;
    all->row_limits[position] = limit_for(range.high, all->scale, all->slacks[centre], all->growth);
}

ALWAYS_INLINE void measure_owner(const Queries* all, long position) {
    const int owner = all->ids[position];
    if (((global KeyRange*)all->keys)[position].low == WIDENED)
        set_owner(all, position, owner, rough_range(all, owner, all->order[position]));
}

ALWAYS_INLINE void take_pair(const Queries* all, long centre, long position, bool serves_both) {
    const int row = all->order[position], owner = all->ids[position];
    global KeyRange* known = (global KeyRange*)all->keys + position;
    KeyRange range = rough_range(all, centre, row);
    if (range.low > known->high) return remember(all, centre, position, range.low);
    if (range.high >= known->low) {
        if (known->low != known->high) *known = exact_range(all, owner, row);
        range = exact_range(all, centre, row);
        if (range.low > known->low || (range.low == known->low && centre > owner)) return;
    }
    set_owner(all, position, centre, range);
}
