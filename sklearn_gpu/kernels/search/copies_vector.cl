// Finds the rows that have k earlier copies. Ties go to the lower index, so no query needs them.
//
// A group remembers only its own rows, and one for each slot. A copy that it misses is searched.
//   RUN  rows that share a word of flags

#define SLOTS 4096

ALWAYS_INLINE uint16 mixed(uint16 bits) {
    bits = (bits ^ (bits >> 16)) * 0x7feb352du;
    return (bits ^ (bits >> 15)) * 0x846ca68bu;
}

ALWAYS_INLINE uint hash_of(global const uint* words, long n_words) {
    uint16 lanes = (uint16)(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16) * 0x9e3779b9u;
    long j = 0;
    for (; j + 16 <= n_words; j += 16) lanes = mixed(lanes + vload16(0, words + j));
    const uint8 eight = lanes.lo + lanes.hi;
    const uint4 four = eight.lo + eight.hi;
    uint hash = four.s0 + four.s1 + four.s2 + four.s3;
    for (; j < n_words; j++) hash = (rotate(hash, 15u) ^ words[j]) * 0x846ca68bu;
    return (hash ^ (hash >> 16)) * 0x7feb352du;
}

ALWAYS_INLINE bool have_same_bits(global const uint* a, global const uint* b, long n_words) {
    uint differences = 0;
    for (long j = 0; j < n_words; j++) differences |= a[j] ^ b[j];
    return !differences;
}

kernel void flag_needed_rows(global const y_t* rows, long n_rows, int n_features, int k,
                             global ulong* needed) {
    global const uint* words = (global const uint*)rows;
    const long n_words = n_features * (sizeof(y_t) / 4);
    uint hashes[SLOTS];
    int firsts[SLOTS], n_copies[SLOTS];
    for (int slot = 0; slot < SLOTS; slot++) n_copies[slot] = 0;
    FOR_EACH(run, CEIL_DIV(n_rows, RUN)) {
        ulong flags = 0;
        for (long row = run * RUN; row < min((run + 1) * RUN, n_rows); row++) {
            global const uint* own = words + row * n_words;
            const uint hash = hash_of(own, n_words), slot = hash / (UINT_MAX / SLOTS + 1);
            if (!n_copies[slot] || hashes[slot] != hash ||
                !have_same_bits(own, words + firsts[slot] * n_words, n_words)) {
                hashes[slot] = hash;
                firsts[slot] = row;
                n_copies[slot] = 0;
            }
            flags |= (ulong)(n_copies[slot]++ < k) << (row - run * RUN);
        }
        needed[run] = flags;
    }
}
