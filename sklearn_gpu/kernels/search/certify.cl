// The steps between screenings: starting the lists, tightening the limits, and re-scoring.

// A query without a direction has a NaN norm, and takes no candidates.
kernel void start_lists(global const float* query_norms, long n_queries, long n_padded,
                        global float* limits, global int* counts, global int* n_overflowed) {
    FOR_EACH(query, n_padded) {
        const bool is_screened = query < n_queries && query_norms[query] == query_norms[query];
        limits[query] = is_screened ? INFINITY : -INFINITY;
        counts[query] = 0;
        if (query == 0) *n_overflowed = 0;
    }
}

// Floats in order, as integers in order. The mapping is its own inverse.
ALWAYS_INLINE int flip_negative(int bits) { return bits < 0 ? bits ^ INT_MAX : bits; }

// Finds a score that at least k scores don't exceed, and at most a few more, by bisection.
// `tallies` holds 34 counters.
ALWAYS_INLINE float kth_score(global const float* scores, int count, int k, local int* tallies) {
    sync_group();
    for (int i = ITEM; i < 34; i += GROUP) tallies[i] = i < 32 ? 0 : i == 32 ? INT_MAX : INT_MIN;
    sync_group();
    int low = INT_MAX, high = INT_MIN;
    for (int i = ITEM; i < count; i += GROUP) {
        const int key = flip_negative(as_int(scores[i]));
        low = min(low, key);
        high = max(high, key);
    }
#if GROUP > 1
    if (ITEM < count) {
        atomic_min(tallies + 32, low);
        atomic_max(tallies + 33, high);
    }
    sync_group();
    low = tallies[32];
    high = tallies[33];
#endif
    for (int pass = 0; low < high; pass++) {
        const int middle = ((long)low + high) >> 1;
        int n_below = 0;
        for (int i = ITEM; i < count; i += GROUP)
            n_below += flip_negative(as_int(scores[i])) <= middle;
        if (n_below) count_in_group(tallies + pass, n_below);
        sync_group();
        if (tallies[pass] >= k)
            high = middle;
        else
            low = middle + 1;
        if (tallies[pass] >= k && tallies[pass] <= k + k / 32) low = high;
    }
    return as_float(flip_negative(high));
}

#if GROUP == 1
#define MOST_RANKED 64

// The k-th least score, by counting those that don't exceed each. On a CPU, the branches of a
// bisection cost more for a short list. It reads whole vectors of 16.
ALWAYS_INLINE float kth_of_few(global const float* scores, int count, int k) {
    float16 kth = INFINITY;
    for (int start = 0; start < count; start += 16) {
        const float16 own = vload16(0, scores + start);
        int16 ranks = 0;
#pragma nounroll
        for (int i = 0; i < count; i++) ranks -= scores[i] <= own;
        const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        kth = (ranks >= k) & (lanes < count - start) & (own < kth) ? own : kth;
    }
    const float8 eight = kth.lo < kth.hi ? kth.lo : kth.hi;
    const float4 four = eight.lo < eight.hi ? eight.lo : eight.hi;
    return min(min(four.x, four.y), min(four.z, four.w));
}

// Drops the candidates above the limit, without a branch, and counts the others.
ALWAYS_INLINE int keep_at_most(float limit, global float* scores, global int* positions,
                               int count) {
    int n_kept = 0;
    for (int i = 0; i < count; i++) {
        const float score = scores[i];
        scores[n_kept] = score;
        positions[n_kept] = positions[i];
        n_kept += score <= limit;
    }
    return n_kept;
}
#endif

// Lowers each query's limit to what its k best scores allow, and drops the candidates above it.
kernel void certify(global const float* query_norms, global const float* query_residuals,
                    long n_queries, int n_features, int k, global const float* extremes,
                    double dot_error, double blur, global float* limits, global int* counts,
                    global float* all_scores, global int* all_positions, int capacity) {
    local int tallies[34], n_kept;
    const Bound bound = bound_of(dot_error, extremes[0], extremes[1], blur, n_features);
    for (long query = share_start(n_queries); query < share_stop(n_queries); query++) {
        global float* scores = all_scores + query * capacity;
        global int* positions = all_positions + query * capacity;
        const bool overflowed = counts[query] > capacity;
        const int count = overflowed ? 0 : counts[query];
#if GROUP == 1
        const bool is_few = count <= min(MOST_RANKED, capacity / 16 * 16);
        const float kth =
            is_few ? kth_of_few(scores, count, k) : kth_score(scores, count, k, tallies);
#else
        const float kth = kth_score(scores, count, k, tallies);
#endif
        const Query described = query_of(query_norms[query], query_residuals[query]);
        const float allowed = count < k ? INFINITY : (float)limit_for_score(bound, described, kth);
        const float limit = fmin(limits[query], allowed);
#if GROUP == 1
        n_kept = keep_at_most(limit, scores, positions, count);
#else
        if (ITEM == 0) n_kept = 0;
        for (int start = 0; start < count; start += GROUP) {
            const int i = min(start + ITEM, count - 1);
            const float score = scores[i];
            const int position = positions[i];
            sync_group();
            if (start + ITEM < count && score <= limit) {
                const int slot = count_in_group(&n_kept, 1);
                scores[slot] = score;
                positions[slot] = position;
            }
        }
        sync_group();
#endif
        if (ITEM == 0) {
            limits[query] = overflowed ? -INFINITY : limit;
            if (!overflowed) counts[query] = n_kept;
        }
    }
}

// Replaces positions by row numbers, and computes their keys. `n_parts` groups share each list.
kernel void rescore(global const x_t* queries, int n_queries, int n_parts, global const y_t* rows,
                    long n_rows, int n_features, long step, int k, global const int* counts,
                    global int* positions, int capacity, global double* distances,
                    global int* lengths, global int* overflowed, global int* n_overflowed) {
    for (int task = GROUP_ID; task < n_queries * n_parts; task += N_GROUPS) {
        const int query = task % n_queries, part = task / n_queries, count = counts[query];
        const bool leads = part == 0 && ITEM == 0;
        if (leads) lengths[query] = count;
        if (leads && count > capacity) overflowed[atomic_inc(n_overflowed)] = query;
        if (count > capacity || (part > 0 && part * N_TEAMS >= count)) continue;
        const long first = (long)query * capacity;
        global const x_t* x = queries + (long)query * n_features;
        const Direction of_x = team_direction_of_x(x, n_features);
        if (!of_x.exists) {  // All rows tie.
            if (leads) lengths[query] = k;
            for (int i = ITEM; i < (part == 0 ? k : 0); i += GROUP) {
                positions[first + i] = i;
                distances[first + i] = KEY_WITHOUT_DIRECTION;
            }
            continue;
        }
        for (long i = first + part * N_TEAMS + TEAM_ID; i < first + count; i += n_parts * N_TEAMS) {
            const long row = positions[i] * step % n_rows;
            const double distance = team_key_from(of_x, x, rows + row * n_features, n_features);
            if (LEADS_TEAM) {
                positions[i] = row;
                distances[i] = distance;
            }
        }
    }
}
