// Finding rows with the same bits: a hash proposes them, and they are then compared whole.
//   y_t

// Narrow rows may start at any byte, so their words are single values.
#define WORD_OF_double uint
#define WORD_OF_float uint
#define WORD_OF_half ushort
#define WORD_OF_bfloat ushort
#define WORD_OF_uchar uchar
#define WORD_OF_schar uchar
typedef PASTE(WORD_OF_, y_t) row_word_t;
#define WORDS_PER_VALUE (sizeof(y_t) / sizeof(row_word_t))

ALWAYS_INLINE uint16 mixed(uint16 bits) {
    bits = (bits ^ (bits >> 16)) * 0x7feb352du;
    return (bits ^ (bits >> 15)) * 0x846ca68bu;
}

ALWAYS_INLINE uint hash_of(global const row_word_t* words, long n_words) {
    uint16 lanes = (uint16)(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16) * 0x9e3779b9u;
    long j = 0;
    for (; j + 16 <= n_words; j += 16) lanes = mixed(lanes + convert_uint16(vload16(0, words + j)));
    const uint8 eight = lanes.lo + lanes.hi;
    const uint4 four = eight.lo + eight.hi;
    uint hash = four.s0 + four.s1 + four.s2 + four.s3;
    for (; j < n_words; j++) hash = (rotate(hash, 15u) ^ words[j]) * 0x846ca68bu;
    return (hash ^ (hash >> 16)) * 0x7feb352du;
}

ALWAYS_INLINE bool have_same_bits(global const row_word_t* a, global const row_word_t* b,
                                  long n_words) {
    uint differences = 0;
    for (long j = 0; j < n_words; j++) differences |= a[j] ^ b[j];
    return !differences;
}
