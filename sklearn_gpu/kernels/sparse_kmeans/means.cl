// Lloyd's update, with the bits of kmeans/means.cl.
//
// Sums are [cluster][place][limb], and the weight's is in a last place. `touched` has a word of
// marks for each cluster and word, with a bit for each sum that may not be zero.
//   MAX_MAGNITUDE  of a value, which rounding must not take a mean past

#define SUM_AT(cluster, place) (((cluster) * (N_PLACES + 1) + (place)) * n_limbs)

// A CPU's group takes all the rows of its own clusters, which spares it atomics. On a GPU, adjacent
// items share a row.
#if GROUP == 1
#define SHARERS 1
#define FOR_EACH_SHARE(task) for (long task = 0; task < n_rows; task++)
#define IS_OWN(cluster) ((uint)(cluster) % (uint)N_GROUPS == GROUP_ID)
#define add_piece(sum, piece) (*(sum) += (piece))
#define add_mark(marks, mark) (*(marks) |= (mark))
#else
#define SHARERS 8
#define FOR_EACH_SHARE(task) FOR_EACH(task, n_rows * SHARERS)
#define IS_OWN(cluster) true
#define add_piece(sum, piece) atom_add(sum, piece)
#define add_mark(marks, mark) atomic_or(marks, mark)
#endif

ALWAYS_INLINE void add_exactly(global long* sum, double rest, long sign, int bottom, int n_limbs) {
#pragma unroll 1
    IN_ORDER for (int limb = n_limbs - 1; limb >= 0; limb--) {
        long piece;
        TAKE_PIECE(piece, rest, rounder_of(bottom, limb), as_long);
        if (GROUP == 1 || piece) add_piece(sum + limb, sign * piece);
    }
}

// Moves rows from the sums of `counted` (none, if negative) to those of `labels`.
kernel void move_rows(global const long* starts, global const int* columns,
                      global const x_t* values, global const double* lengths, long n_rows,
                      global const int* places, global const double* weights, long weight_stride,
                      double marker, global const int* labels, global const int* counted,
                      global long* sums, int bottom, int n_limbs, global uint* touched,
                      int lane_words) {
    FOR_EACH_SHARE(task) {
        const long i = task / SHARERS;
        if (labels[i] == counted[i]) continue;
        for (int sign = -1; sign <= 1; sign += 2) {
            const long cluster = sign < 0 ? counted[i] : labels[i];
            if (cluster < 0 || !IS_OWN(cluster)) continue;
            const Row row = ROW(i);
            const Direction direction = direction_from(row.scale, row.squared_length);
            const double weight = weights[i * weight_stride];
#if GROUP == 1
            IN_ORDER for (int e = 0; e < row.n_stored; e++)
                __builtin_prefetch(sums + SUM_AT(cluster, places[row.columns[e]]));
#endif
            IN_ORDER for (int e = task % SHARERS; e < row.n_stored; e += SHARERS) {
                const int place = places[row.columns[e]];
                add_exactly(sums + SUM_AT(cluster, place),
                            coordinate(direction, row.values[e]) * weight, sign, bottom, n_limbs);
                add_mark(touched + cluster * N_WORDS + place / WORD, 1u << place % WORD);
            }
            if (task % SHARERS == 0)
                add_exactly(sums + SUM_AT(cluster, N_PLACES), marker * weight, sign, bottom,
                            n_limbs);
        }
    }
}

kernel void weigh(global const long* sums, int bottom, int n_limbs, int marker_exponent,
                  int lane_words, long n_clusters, global double* weights, global int* n_empty) {
    FOR_EACH(cluster, n_clusters) {
        const Wide weight =
            read_sum(sums + SUM_AT(cluster, N_PLACES), 1, 0, n_limbs, 1, bottom - marker_exponent);
        weights[cluster] = weight.high;
        weights[n_clusters + cluster] = weight.low;
        if (weight.high == 0) atomic_inc(n_empty);
    }
}

// The cluster whose mean a centre moves to, or -1 if it stays.
ALWAYS_INLINE long source_of(long own, global const double* weights, long heaviest, int unless) {
    const long cluster = weights[own] > 0 ? own : heaviest;
    return !unless && weights[cluster] > 0 ? cluster : -1;
}

// On the sphere a centre also stays if its mean has no direction, so it keeps its old marks.
kernel void mark_means(global const double* weights, global const long* heaviest,
                       global const int* unless, global const uint* touched,
                       global const uint* old_bits, global uint* bits, int lane_words,
                       long n_clusters) {
    FOR_EACH(task, n_clusters * N_WORDS) {
        const long own = (uint)task / (uint)N_WORDS, word = task - own * N_WORDS;
        const long source = source_of(own, weights, *heaviest, *unless);
        bits[MARKS_AT(own, word)] = (source < 0 ? 0 : touched[source * N_WORDS + word]) |
                                    (source < 0 || DIRECTIONS ? old_bits[MARKS_AT(own, word)] : 0);
    }
}

// An item lists the means of a run of words. A CPU first gathers their sums in its group's part of
// `gathered`, as [limb][GATHERED], so that it divides eight at a time.
//   RUN  words, within one lane
#define GATHERED (RUN * WORD)

ALWAYS_INLINE double listed_mean(double mean) {
    return DIRECTIONS ? mean : (x_t)clamp(mean, -MAX_MAGNITUDE, MAX_MAGNITUDE);
}

kernel void list_means(global const double* weights, global const long* heaviest,
                       global const int* unless, global uint* touched, global const uint* old_bits,
                       global const double* old_numbers, global const uint* bits,
                       global double* numbers, int lane_words, long n_clusters,
                       global const long* sums, int bottom, int n_limbs, global long* gathered) {
    const uint lane_runs = CEIL_DIV(lane_words, RUN), n_runs = 8 * lane_runs + 1;
    FOR_EACH(task, n_clusters * n_runs) {
        const uint own = (uint)task / n_runs, run = (uint)task % n_runs, lane = run / lane_runs;
        const long first = (long)lane * lane_words + run % lane_runs * RUN;
        const long stop = min(min(first + RUN, (long)(lane + 1) * lane_words), N_WORDS);
        const long source = source_of(own, weights, *heaviest, *unless);
        const Wide weight = {weights[source < 0 ? own : source],
                             weights[n_clusters + (source < 0 ? own : source)]};
        global double* list = numbers + LISTED_AT(bits, own, first);
        int n = 0;
        for (long word = first; word < stop; word++) {
            uint vanished = 0;
            for (uint left = bits[MARKS_AT(own, word)]; left; left &= left - 1, n++) {
                if (source < 0) {
                    list[n] = DIRECTIONS ? 0 : old_numbers[LISTED_AT(old_bits, own, first) + n];
                    continue;
                }
                global const long* sum = sums + SUM_AT(source, word * WORD + lowest_mark(left));
                long any_limb = 0;
#pragma unroll 1
                IN_ORDER for (int limb = 0; limb < n_limbs; limb++) {
                    any_limb |= sum[limb];
                    if (GROUP == 1)
                        gathered[(GROUP_ID * n_limbs + limb) * GATHERED + n] = sum[limb];
                }
                vanished |= (uint)(any_limb == 0) << lowest_mark(left);
                if (GROUP > 1)
                    list[n] =
                        listed_mean(divide_wide(read_sum(sum, 1, 0, n_limbs, 1, bottom), weight));
            }
            if (source == own && vanished) touched[own * N_WORDS + word] &= ~vanished;
        }
#if GROUP == 1
        double means[GATHERED];
        for (int i = 0; source >= 0 && i < n; i += 8)
            vstore8(eight_means(gathered + GROUP_ID * n_limbs * GATHERED + i, 1, 0, n_limbs,
                                GATHERED, bottom, weight),
                    0, means + i);
        for (int i = 0; source >= 0 && i < n; i++) list[i] = listed_mean(means[i]);
#endif
    }
}

// Scales each measured mean to length 1, or puts the old centre in its place.
kernel void scale_means(global const uint* old_bits, global const double* old_numbers,
                        global const uint* bits, global double* numbers, int lane_words,
                        long n_clusters) {
    FOR_EACH(task, n_clusters * N_WORDS) {
        const long own = (uint)task / (uint)N_WORDS, word = task - own * N_WORDS;
        const Centre old = centre_at(old_bits, old_numbers, lane_words, own);
        const Direction direction =
            direction_from(numbers[LENGTH_AT(own)], numbers[LENGTH_AT(own) + 1]);
        global double* list = numbers + LISTED_AT(bits, own, word);
        for (uint left = bits[MARKS_AT(own, word)]; left; left &= left - 1, list++)
            *list = direction.exists
                        ? (x_t)coordinate(direction, *list)
                        : entry_at(old, LANE_OF_WORD(word), word * WORD + lowest_mark(left)).value;
    }
}
