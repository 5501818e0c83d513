// Maps values to unsigned keys, so that the wanted values have the least keys and NaN the greatest.
//   value_t, key_t  of the same width
//   IS_FLOAT, LARGEST

#define SIGN_BIT ((key_t)1 << (8 * sizeof(key_t) - 1))
#define LAST_KEY (~(key_t)0)
#define NO_ID INT_MAX

ALWAYS_INLINE key_t key_of(value_t value) {
#if IS_FLOAT
    if (value != value) return LAST_KEY;
    const key_t bits = value == 0 ? 0 : PASTE(as_, key_t)(value);  // -0 ties with +0.
    const key_t ascending = bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
#else
    const key_t ascending = (key_t)value ^ SIGN_BIT;
#endif
    return LARGEST ? ~ascending : ascending;
}

// LAST_KEY comes back as a NaN, since that is what its bits spell.
ALWAYS_INLINE value_t value_of(key_t key) {
    const key_t ascending = LARGEST ? ~key : key;
    const key_t bits = !IS_FLOAT || ascending & SIGN_BIT ? ascending ^ SIGN_BIT : ~ascending;
    return PASTE(as_, value_t)(bits);
}

ALWAYS_INLINE bool precedes(key_t key, int id, key_t other_key, int other_id) {
    return (key < other_key) | ((key == other_key) & (id < other_id));
}

// One task selects from one part of one row.
typedef struct {
    long offset;  // Of the row.
    int start, stop;
} Part;

// A row whose length is past n_columns is incomplete, and counts as empty.
ALWAYS_INLINE Part part_of(long task, int n_parts, int n_columns, global const int* lengths,
                           int has_lengths) {
    const long row = task / n_parts, size = CEIL_DIV((long)n_columns, n_parts);
    const long length = !has_lengths ? n_columns : lengths[row] <= n_columns ? lengths[row] : 0;
    const long start = min(length, task % n_parts * size);
    const Part part = {row * n_columns, (int)start, (int)min(length, start + size)};
    return part;
}
