// A batch of queries visits some panels of one block.
//
// A panel stays in L1 while the queries' codes go by from L2. A pair that passes waits in a short
// ring while its row is fetched, and is judged again, by the limit of that later time.

#define SIFTED (TILE < 8 ? TILE : 8)  // Queries whose scores one branch rules out.
#define SLOTS (MOST_BATCHED + TILE)
#define RING 16
#define PREFETCHED_BYTES 512

typedef struct {
    global const int *words, *starts;
    global const float *numbers, *extents;
    global const double* centres;
    int width, n_words;
    long panel_size;
    Whole whole;
} Blocks;

typedef struct {
    int slot, position;
    float bound;  // At most the squared distance between the points.
} Hit;

// Rows that are multiplied together: from position `first` or, if they were gathered, at
// `positions`.
typedef struct {
    global const int *words, *positions;
    global const float *numbers, *row_limits;
    long first;
} Panel;

// The queries that the block's box and ball don't turn away have a slot each.
typedef struct {
    global double* point;
    global float* offsets;
    global int *codes, *whole_codes;
    long stride;
    bool serves_both;
    float work;  // Rough nanoseconds so far.
    int block, n_slots, n_hits;
    int places[SLOTS];
    Coded coded[SLOTS];
    WholeQuery whole[HAS_WHOLE ? SLOTS : 1];  // A unit of 0 until it is needed.
    float margins[SLOTS];
    float limits[SLOTS];  // Less the norms.
    Hit hits[RING];
} Visit;

// Gives the query a slot, unless no row of the block is within its limit or within `least_limit`.
ALWAYS_INLINE void admit(Visit* visit, const Blocks* blocks, int block, const Queries* all,
                         int place, global const double* point, float least_limit) {
    if (isnan(all->slacks[place])) return;
    const int width = blocks->width, slot = visit->n_slots;
    global const float* extent = blocks->extents + block * EXTENT_SIZE(width);
    float16 squares = 0, gap_squares = 0;
    for (long j = 0; j < width; j += 16) {
        const float16 own = offsets_at(point, blocks->centres + (long)block * PADDED(width), j);
        const float16 above = own - vload16(0, extent + HIGHS + j),
                      below = -own - vload16(0, extent + LOWS(width) + j);
        const float16 outside = GREATER(above, below), gaps = GREATER(outside, 0.0f);
        vstore16(own, 0, visit->offsets + j);
        squares = fma(own, own, squares);
        gap_squares = fma(gaps, gaps, gap_squares);
    }
    const float share = rounding_share(width), norm = sum_of(squares);
    const float past_ball = max(sqrt(norm) - extent[RADIUS], 0.0f), limit = all->limits[place];
    if (max(sum_of(gap_squares), past_ball * past_ball) - 2 * share * norm >
        GREATER(limit, least_limit))
        return;

    const float unit = unit_for_runs(visit->offsets, width, GREATEST_QUERY_CODE, LONGEST_QUERY);
    const Rounded rounded =
        round_to_bytes(visit->offsets, width, unit, BIAS, visit->codes + slot * visit->stride);
    const Coded coded = visit->coded[slot] = coded_query(norm, rounded, width);
    visit->places[slot] = place;
    visit->margins[slot] = coded.residual * extent[LONGEST] + coded.length * extent[MOST_MOVED];
    visit->limits[slot] = limit - coded.norm;
    if (HAS_WHOLE) visit->whole[slot].coded.unit = 0;
    visit->block = block;
    visit->n_slots++;
}

ALWAYS_INLINE bool may_matter(const Visit* visit, const Queries* all, Hit hit) {
#if IS_LABELLING
    return hit.bound <= all->row_limits[hit.position] &&
           !is_known_to_lose(all, visit->places[hit.slot], hit.position);
#endif
    return hit.bound <= all->limits[visit->places[hit.slot]] ||
           (IS_MUTUAL && visit->serves_both && hit.bound <= all->row_limits[hit.position]);
}

static __attribute__((noinline)) void judge(Visit* visit, const Queries* all, Hit hit) {
    if (!may_matter(visit, all, hit)) return;
#if IS_LABELLING
    measure_owner(all, hit.position);
    if (!may_matter(visit, all, hit)) return;
#endif
    const int place = visit->places[hit.slot];
    const bool serves_both = IS_MUTUAL && visit->serves_both;
    visit->work += 30 + 0.15f * all->n_features;
    take_pair(all, place, hit.position, serves_both);
    visit->limits[hit.slot] = all->limits[place] - visit->coded[hit.slot].norm;
}

ALWAYS_INLINE float bound_at_full_width(Visit* visit, const Whole* whole, const Queries* all,
                                        Hit hit) {
    global int* codes = visit->whole_codes + hit.slot * whole->n_words;
    if (visit->whole[hit.slot].coded.unit == 0)
        visit->whole[hit.slot] =
            code_whole_query(whole, visit->block, all,
                             query_at(all->order, visit->places[hit.slot]), visit->point, codes);
    visit->work += 10 + 0.03f * all->n_features;
    return whole_bound(whole, hit.position, visit->whole[hit.slot], codes);
}

// The block's margin let this pair pass. Its row's own is tighter.
ALWAYS_INLINE void add_hit(Visit* visit, const Blocks* blocks, const Queries* all, int slot,
                           long position, int dot) {
    Hit hit = {slot, position,
               bound_of(visit->coded[slot], dot, numbers_at(blocks->numbers, position))};
    if (!may_matter(visit, all, hit)) return;
    if (HAS_WHOLE) {
        hit.bound = bound_at_full_width(visit, &blocks->whole, all, hit);
        if (!may_matter(visit, all, hit)) return;
    }
    global const char* row =
        (global const char*)(all->rows + (long)all->order[position] * all->n_features);
    for (int i = 0; i < min(all->n_features * (int)sizeof(y_t), PREFETCHED_BYTES); i += 64)
        __builtin_prefetch(row + i);
    if (DIRECTIONS)
        __builtin_prefetch((global const Direction*)all->row_directions + all->order[position]);
    Hit* oldest = visit->hits + visit->n_hits % RING;
    if (visit->n_hits >= RING) judge(visit, all, *oldest);
    *oldest = hit;
    visit->n_hits += visit->n_hits < 2 * RING - 1 ? 1 : 1 - RING;
}

ALWAYS_INLINE uint lane_bits(ints low, ints high) {
#if LANES == 16
    return sign_bits(convert_char16(low)) | (uint)sign_bits(convert_char16(high)) << 16;
#else
    return sign_bits(convert_char16((int16)(low, high)));
#endif
}

// Adds the hits among the products of SIFTED queries, from slot `first`, with a panel.
ALWAYS_INLINE void sift(Visit* visit, const Blocks* blocks, const Queries* all, int first,
                        Panel panel, const ints dots[SIFTED][2]) {
    global const float* numbers = panel.numbers;
    floats row_limits[2];
    UNROLLED(v, 2)
        row_limits[v] =
            LIMITS_ROWS && visit->serves_both ? load_lanes(v, panel.row_limits) : (floats)-INFINITY;
    ints passed[SIFTED][2], any_passed = 0;
    UNROLLED(t, SIFTED)
        UNROLLED(v, 2) {
            const int slot = first + t;
            const floats most =
                fma(to_floats(dots[t][v]), visit->coded[slot].unit, visit->margins[slot]);
            const floats score = fma(most, load_lanes(v, numbers + UNITS * PANEL),
                                     load_lanes(v, numbers + NORMS * PANEL));
            floats limit = visit->limits[slot];
            const floats of_rows = row_limits[v] - visit->coded[slot].norm;
            if (LIMITS_ROWS) limit = IS_LABELLING ? of_rows : GREATER(of_rows, limit);
            any_passed |= passed[t][v] = score <= limit;
        }
    if (__builtin_expect(!lane_bits(any_passed, any_passed), 1)) return;

    int spilled[SIFTED][PANEL];
    uint hits_of[SIFTED], with_hits = 0;
    UNROLLED(t, SIFTED) {
        UNROLLED(v, 2) store_lanes(dots[t][v], v, spilled[t]);
        hits_of[t] = lane_bits(passed[t][0], passed[t][1]);
        with_hits |= (hits_of[t] != 0) << t;
    }
    for (; with_hits; with_hits &= with_hits - 1) {
        const int t = __builtin_ctz(with_hits);
        for (uint hits = hits_of[t]; hits; hits &= hits - 1) {
            const int lane = __builtin_ctz(hits);
            const long position = panel.positions ? panel.positions[lane] : panel.first + lane;
            add_hit(visit, blocks, all, first + t, position, spilled[t][lane]);
        }
    }
}

ALWAYS_INLINE Panel panel_at(const Blocks* blocks, const Queries* all, long number) {
    return (Panel){blocks->words + number * blocks->panel_size, 0,
                   blocks->numbers + number * N_NUMBERS * PANEL, all->row_limits + number * PANEL,
                   number * PANEL};
}

// No pair passes in the last tile's spare slots.
ALWAYS_INLINE void begin_scan(Visit* visit) {
    for (int slot = visit->n_slots; slot % TILE; slot++)
        visit->coded[slot].unit = visit->coded[slot].norm = visit->margins[slot] =
            visit->limits[slot] = NAN;
}

ALWAYS_INLINE void score_panel(Visit* visit, const Blocks* blocks, const Queries* all, Panel panel,
                               int n_slots) {
    for (int first = 0; first < n_slots; first += TILE) {
        ints dots[TILE][2];
        multiply_tile(visit->codes + first * visit->stride, visit->stride, panel.words,
                      blocks->n_words, dots);
        for (int t = 0; t < min(TILE, n_slots - first); t += SIFTED)
            sift(visit, blocks, all, first + t, panel, dots + t);
    }
}

// Judges the hits that still wait, and frees the slots.
ALWAYS_INLINE void end_scan(Visit* visit, const Blocks* blocks, const Queries* all, int n_panels) {
    for (int i = 0; i < min(visit->n_hits, RING); i++) judge(visit, all, visit->hits[i]);
    visit->work +=
        (float)n_panels * PANEL * (visit->n_slots + TILE) * (blocks->width + 16) * 0.005f;
    visit->n_slots = visit->n_hits = 0;
}

// Scores the admitted queries against the panels.
ALWAYS_INLINE void scan(Visit* visit, const Blocks* blocks, const Queries* all, int first_panel,
                        int stop_panel) {
    const int n_slots = visit->n_slots;
    if (!n_slots) return;
    begin_scan(visit);
    for (long panel = first_panel; panel < stop_panel; panel++)
        score_panel(visit, blocks, all, panel_at(blocks, all, panel), n_slots);
    end_scan(visit, blocks, all, stop_panel - first_panel);
}
