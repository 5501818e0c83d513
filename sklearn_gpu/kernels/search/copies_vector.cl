// Finds the rows that have k earlier copies. Ties go to the lower index, so no query needs them.
//
// A group remembers only its own rows, and one for each slot. A copy that it misses is searched.
//   RUN  rows that share a word of flags

#define SLOTS 4096

kernel void flag_needed_rows(global const y_t* rows, long n_rows, int n_features, int k,
                             global ulong* needed) {
    global const row_word_t* words = (global const row_word_t*)rows;
    const long n_words = n_features * WORDS_PER_VALUE;
    uint hashes[SLOTS];
    int firsts[SLOTS], n_copies[SLOTS];
    for (int slot = 0; slot < SLOTS; slot++) n_copies[slot] = 0;
    FOR_EACH(run, CEIL_DIV(n_rows, RUN)) {
        ulong flags = 0;
        for (long row = run * RUN; row < min((run + 1) * RUN, n_rows); row++) {
            global const row_word_t* own = words + row * n_words;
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
