// Moves the rows whose label changed from one cluster's sums to another's, with atomics. A group
// lists the moved ones among ROUND rows, and then a team of adjacent items takes each.
//   LOCAL_SUMS  room in local memory for the low halves of all the sums, or 0

#define BATCH 4  // Features that an item loads at once.

#if LOCAL_SUMS
typedef int place_t;
#else
typedef long place_t;
#endif

typedef struct {
    global long* sums;
    local uint* low_halves;
    int bottom, n_limbs, limb_size;
} Sums;

// Few sums would be fought over in global memory. Their low 32 bits then add up in local memory,
// and only what wraps around there goes on at once.
ALWAYS_INLINE void add_piece(Sums to, place_t at, long piece) {
#if LOCAL_SUMS
    const uint before = atomic_add(to.low_halves + at, (uint)piece);
    piece -= (long)as_int(before + (uint)piece) - as_int(before);
    if (piece == 0) return;
#endif
    atom_add(to.sums + at, piece);
}

// Moves values from the places of their lowest limbs, `step` apart. `source` may be negative: none.
ALWAYS_INLINE void move_values(Sums to, double* rests, int n_values, int step, place_t source,
                               place_t target) {
    for (int limb = to.n_limbs - 1; limb >= 0; limb--) {
        const double rounder = rounder_of(to.bottom, limb);
        bool has_more = false;
#pragma unroll
        for (int b = 0; b < n_values; b++) {
            if (rests[b] == 0) continue;
            long piece;
            TAKE_PIECE(piece, rests[b], rounder, as_long);
            has_more |= rests[b] != 0;
            const int offset = limb * to.limb_size + b * step;
            if (piece == 0) continue;
            add_piece(to, target + offset, piece);
            if (source >= 0) add_piece(to, source + offset, -piece);
        }
        if (!has_more) return;
    }
}

kernel void move_rows(global const x_t* rows, long n_rows, int n_features,
                      global const double* weights, long weight_stride, double marker,
                      global const int* labels, global int* counted, int bottom, int n_limbs,
                      int n_copies, long copy_size, global long* all_sums) {
    local int moved[ROUND], sources[ROUND], n_moved;
    local uint low_halves[LOCAL_SUMS + 1];
    const Sums to = {all_sums + GROUP_ID % n_copies * copy_size, low_halves, bottom, n_limbs,
                     n_features + 1};
    const place_t cluster_size = (place_t)n_limbs * to.limb_size;
    const int n_local = LOCAL_SUMS ? copy_size : 0;
    for (int at = ITEM; at < n_local; at += GROUP) low_halves[at] = 0;
    int team = 1;
    while (team * BATCH < n_features && team < 32) team *= 2;

    const long stop = share_stop(n_rows);
    for (long first = share_start(n_rows); first < stop; first += ROUND) {
        if (ITEM == 0) n_moved = 0;
        sync_group();
        int before[ROUND / GROUP], after[ROUND / GROUP];
#pragma unroll
        for (int step = 0; step < ROUND / GROUP; step++) {
            const long i = first + step * GROUP + ITEM;
            before[step] = i < stop ? counted[i] : 0;
            after[step] = i < stop ? labels[i] : 0;
        }
#pragma unroll
        for (int step = 0; step < ROUND / GROUP; step++) {
            if (before[step] == after[step]) continue;
            const int slot = atomic_inc(&n_moved);
            moved[slot] = step * GROUP + ITEM;
            sources[slot] = before[step];
            counted[first + step * GROUP + ITEM] = after[step];
        }
        sync_group();

        for (int slot = ITEM; slot < n_moved; slot += GROUP) {
            const long i = first + moved[slot];
            double weight = marker * weights[i * weight_stride];
            move_values(to, &weight, 1, 0, sources[slot] * cluster_size + n_features,
                        labels[i] * cluster_size + n_features);
        }
        const int lane = ITEM & (team - 1), n_teams = GROUP / team;
        for (int slot = ITEM / team; slot < n_moved; slot += n_teams) {
            const long i = first + moved[slot];
            global const x_t* row = rows + i * n_features;
            const double weight = weights[i * weight_stride];
            const place_t source = sources[slot] * cluster_size, target = labels[i] * cluster_size;
            for (int j = lane; j < n_features; j += BATCH * team) {
                double rests[BATCH];
#pragma unroll
                for (int b = 0; b < BATCH; b++)
                    rests[b] = (j + b * team < n_features ? row[j + b * team] : 0) * weight;
                move_values(to, rests, BATCH, team, source + j, target + j);
            }
        }
        sync_group();
    }
    for (int at = ITEM; at < n_local; at += GROUP)
        if (low_halves[at]) atom_add(to.sums + at, (long)as_int(low_halves[at]));
}
