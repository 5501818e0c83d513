// Moves the rows whose label changed from one cluster's sums to another's.
//
// Atomics are what costs. So a group sorts the arrivals and departures in a window of rows by
// cluster, and a team of adjacent items adds up each cluster's in registers first.
//   WINDOW   rows that a group sorts at a time
//   point_t  x_t, or double for unit vectors

#define N_BUCKETS 1024
#define DEPARTS WINDOW  // An entry is a row's place in the window, plus this for a departure.
#define BATCH 4         // Features that an item takes at once.
#define AHEAD 2         // Entries that it loads at once.
#define KEPT_LIMBS (sizeof(point_t) == 4 ? 2 : 3)  // Few values reach below these top ones.

typedef struct {
    global const x_t* rows;
    global const double *weights, *scalings;  // Two of the latter make a row's unit vector.
    global const int *labels, *counted;
    local ushort* entries;
    long weight_stride;
    int n_features;
} Window;

typedef struct {
    global long* first;
    int bottom, n_limbs, limb_size;
} Sums;

ALWAYS_INLINE void add_limb(Sums sums, int cluster, int feature, int limb, double* rest) {
    long piece;
    TAKE_PIECE(piece, *rest, rounder_of(sums.bottom, limb), as_long);
    if (piece)
        atom_add(sums.first + ((long)cluster * sums.n_limbs + limb) * sums.limb_size + feature,
                 piece);
}

// `kept` holds whole numbers of the top limbs' units, far too small for their sums to round.
ALWAYS_INLINE void keep(Sums sums, int cluster, int feature, double rest, double* kept) {
#pragma unroll
    for (int i = 0; i < KEPT_LIMBS; i++) {
        const double rounder = rounder_of(sums.bottom, max(sums.n_limbs - 1 - i, 0));
        const double part = (rest + rounder) - rounder;
        kept[i] += part;
        rest -= part;
    }
    for (int limb = sums.n_limbs - 1 - KEPT_LIMBS; rest != 0 && limb >= 0; limb--)
        add_limb(sums, cluster, feature, limb, &rest);
}

ALWAYS_INLINE void hand_in(Sums sums, int cluster, int feature, double* kept) {
#pragma unroll
    for (int i = 0; i < KEPT_LIMBS; i++)
        if (kept[i] != 0) add_limb(sums, cluster, feature, sums.n_limbs - 1 - i, kept + i);
}

// Adds a range of entries to `n_values` features that are `step` apart. With a `marker`, that is
// every row's value.
ALWAYS_INLINE void add_entries(Window window, Sums sums, int start, int stop, int feature, int step,
                               int n_values, double marker) {
    double kept[BATCH][KEPT_LIMBS] = {{0}};
    int current = -1;
    for (int first = start; first < stop; first += AHEAD) {
        point_t values[AHEAD][BATCH];
        double factors[AHEAD];
        int clusters[AHEAD];
#pragma unroll
        for (int e = 0; e < AHEAD; e++) {
            const uint entry = window.entries[min(first + e, stop - 1)], i = entry % WINDOW;
            const double weight = window.weights[i * window.weight_stride];
            global const x_t* row = window.rows + (long)i * window.n_features + feature;
            clusters[e] = (entry & DEPARTS ? window.counted : window.labels)[i];
            factors[e] = first + e >= stop ? 0 : entry & DEPARTS ? -weight : weight;
#pragma unroll
            for (int b = 0; b < n_values; b++)
                values[e][b] = feature + b * step < window.n_features ? row[b * step] : 0;
            if (DIRECTIONS)
                UNROLLED(b, n_values)
                    values[e][b] =
                        values[e][b] * window.scalings[2 * i] * window.scalings[2 * i + 1];
        }
#pragma unroll
        for (int e = 0; e < AHEAD; e++) {
            if (clusters[e] != current)
#pragma unroll
                for (int b = 0; b < n_values; b++)
                    hand_in(sums, current, feature + b * step, kept[b]);
            current = clusters[e];
#pragma unroll
            for (int b = 0; b < n_values; b++)
                keep(sums, current, feature + b * step,
                     (n_values == 1 ? marker : values[e][b]) * factors[e], kept[b]);
        }
    }
#pragma unroll
    for (int b = 0; b < n_values; b++) hand_in(sums, current, feature + b * step, kept[b]);
}

// Lists the window's entries, each bucket's together, and returns their number.
ALWAYS_INLINE int sort_entries(Window window, int n_rows, local int* buckets) {
    for (int i = ITEM; i <= N_BUCKETS; i += GROUP) buckets[i] = 0;
    sync_group();
    uint moved = 0;
#pragma unroll
    for (int turn = 0; turn < WINDOW / GROUP; turn++) {
        const int i = min(turn * GROUP + ITEM, n_rows - 1);
        moved |= (uint)((window.labels[i] != window.counted[i]) & (i == turn * GROUP + ITEM))
                 << turn;
    }
    for (int places = 0; places < 2; places++) {  // First counts, then places.
        for (uint left = moved; left; left &= left - 1) {
            const int i = popcount(~left & (left - 1)) * GROUP + ITEM;
            const int target = window.labels[i], source = window.counted[i];
            const int arrival = atomic_inc(buckets + target % N_BUCKETS);
            const int departure = source < 0 ? -1 : atomic_inc(buckets + source % N_BUCKETS);
            if (places) window.entries[arrival] = i;
            if (places && source >= 0) window.entries[departure] = i + DEPARTS;
        }
        sync_group();
        for (int i = ITEM; i < N_BUCKETS && !places; i += GROUP)
            if (buckets[i]) buckets[i] = atomic_add(buckets + N_BUCKETS, buckets[i]);
        sync_group();
    }
    return buckets[N_BUCKETS];
}

kernel void move_rows(global const x_t* rows, long n_rows, int n_features,
                      global const double* weights, long weight_stride, double marker,
                      global const int* labels, global int* counted, int bottom, int n_limbs,
                      int n_copies, long copy_size, global long* all_sums,
                      global const double* scalings) {
    local ushort entries[2 * WINDOW];
    local int buckets[N_BUCKETS + 1];
    const long first = share_start(n_rows);
    const int n_own = share_stop(n_rows) - first;
    if (n_own == 0) return;
    const Sums sums = {all_sums + GROUP_ID % n_copies * copy_size, bottom, n_limbs, n_features + 1};
    const Window window = {rows + first * n_features,
                           weights + first * weight_stride,
                           scalings + 2 * DIRECTIONS * first,
                           labels + first,
                           counted + first,
                           entries,
                           weight_stride,
                           n_features};
    const int n_entries = sort_entries(window, n_own, buckets);

    int team = 1;
    while (team * BATCH < n_features && team < 32) team *= 2;
    const int each = CEIL_DIV(n_entries * team, GROUP), start = ITEM / team * each;
    for (int j = ITEM % team; j < n_features; j += BATCH * team)
        add_entries(window, sums, start, min(start + each, n_entries), j, team, BATCH, 0);
    const int n_weights = CEIL_DIV(n_entries, GROUP);
    add_entries(window, sums, ITEM * n_weights, min((ITEM + 1) * n_weights, n_entries), n_features,
                0, 1, marker);

    sync_group();
    for (int i = ITEM; i < n_entries; i += GROUP)
        if (entries[i] < DEPARTS) counted[first + entries[i]] = labels[first + entries[i]];
}
