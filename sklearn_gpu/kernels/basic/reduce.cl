// Reduces the middle axis of [n_outer][length][n_inner], a chunk at a time. The host repeats this
// on the chunks' results until one is left. The order of operations depends on the shape alone.
//   value_t, total_t, result_t  the input, the running total, and what the last pass writes
//   IDENTITY, PREFERS(a, b)     the total of nothing; for an extreme, whether a replaces b
//   IS_SUM, WANTS_INDEX
//   ROW_CHUNK, COLUMN_CHUNK     the length of a chunk when n_inner is 1, and when it is not

#define LANES 256  // Running totals along a row: one per item on a GPU, all in one item on a CPU.
#define OWN_LANES (LANES / GROUP)
#define NO_INDEX LONG_MAX

// NaN wins, and of equal values the first does, as in NumPy.
ALWAYS_INLINE void merge(total_t* total, long* index, total_t value, long position) {
#if IS_SUM
    *total += value;
#elif WANTS_INDEX
    const bool tie = value == *total || (value != value && *total != *total);
    const bool wins = tie ? position < *index : PREFERS(value, *total) || value != value;
    *total = wins ? value : *total;
    *index = wins ? position : *index;
#else
    *total = (PREFERS(value, *total) | (value != value)) ? value : *total;
#endif
}

// The first pass reads the values, and later ones the totals of the pass before.
#define MERGE_ELEMENT(total, index, offset, position)  \
    if (is_first)                                      \
        merge(total, index, values[offset], position); \
    else                                               \
        merge(total, index, totals_in[offset], WANTS_INDEX ? indices_in[offset] : 0)

#define WRITE_TOTAL(offset, total, index)                                     \
    if (n_chunks == 1)                                                        \
        result[offset] = WANTS_INDEX ? (result_t)(index) : (result_t)(total); \
    else if (WANTS_INDEX)                                                     \
        totals_out[offset] = total, indices_out[offset] = index;              \
    else                                                                      \
        totals_out[offset] = total

kernel void reduce_rows(global const value_t* values, global const total_t* totals_in,
                        global const long* indices_in, int is_first, long n_outer, long length,
                        long n_inner, global total_t* totals_out, global long* indices_out,
                        global result_t* result) {
    local total_t totals[LANES];
    local long indices[LANES];
    const long n_chunks = CEIL_DIV(length, ROW_CHUNK);
    for (long task = GROUP_ID; task < n_outer * n_chunks; task += N_GROUPS) {
        const long first = task % n_chunks * ROW_CHUNK, offset = task / n_chunks * length + first;
        const int size = min(length - first, (long)ROW_CHUNK);
        total_t total[OWN_LANES];
        long index[OWN_LANES];
        for (int own = 0; own < OWN_LANES; own++) {
            total[own] = IDENTITY;
            index[own] = NO_INDEX;
        }
        int start = 0;
#if GROUP > 1
#pragma unroll 8
#endif
        for (; start + LANES <= size; start += LANES)
            for (int own = 0; own < OWN_LANES; own++) {
                const int i = start + own * GROUP + ITEM;
                MERGE_ELEMENT(total + own, index + own, offset + i, first + i);
            }
        for (int own = 0; own < OWN_LANES; own++) {
            const int lane = own * GROUP + ITEM, i = start + lane;
            if (i < size) {
                MERGE_ELEMENT(total + own, index + own, offset + i, first + i);
            }
            totals[lane] = total[own];
            indices[lane] = index[own];
        }
        for (int gap = LANES / 2; gap > 0; gap /= 2) {
            sync_group();
            for (int lane = ITEM; lane < gap; lane += GROUP) {
                total_t merged = totals[lane];
                long position = indices[lane];
                merge(&merged, &position, totals[lane + gap], indices[lane + gap]);
                totals[lane] = merged;
                indices[lane] = position;
            }
        }
        if (ITEM == 0) {
            WRITE_TOTAL(task, totals[0], indices[0]);
        }
        sync_group();
    }
}

// An item walks down a strip of adjacent columns: wide on a CPU, a single column on a GPU.
kernel void reduce_columns(global const value_t* values, global const total_t* totals_in,
                           global const long* indices_in, int is_first, long n_outer, long length,
                           long n_inner, global total_t* totals_out, global long* indices_out,
                           global result_t* result) {
    const long n_chunks = max((long)1, CEIL_DIV(length, COLUMN_CHUNK));
    const long n_strips = CEIL_DIV(n_inner, OWN_LANES);
    FOR_EACH(task, n_outer * n_chunks * n_strips) {
        const long column = task % n_strips * OWN_LANES, chunk = task / n_strips;
        const long first = chunk % n_chunks * COLUMN_CHUNK;
        const int width = min(n_inner - column, (long)OWN_LANES);
        total_t total[OWN_LANES];
        long index[OWN_LANES];
        for (int own = 0; own < OWN_LANES && own < width; own++) {
            total[own] = IDENTITY;
            index[own] = NO_INDEX;
        }
        long offset = (chunk / n_chunks * length + first) * n_inner + column;
        const int size = min(length - first, (long)COLUMN_CHUNK);
#if GROUP > 1
#pragma unroll 8
#endif
        for (int i = 0; i < size; i++, offset += n_inner)
            for (int own = 0; own < (OWN_LANES == 1 ? 1 : width); own++) {
                MERGE_ELEMENT(total + own, index + own, offset + own, first + i);
            }
        for (int own = 0; own < OWN_LANES && own < width; own++) {
            WRITE_TOTAL(chunk * n_inner + column + own, total[own], index[own]);
        }
    }
}
