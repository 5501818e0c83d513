// A sorted list of the k nearest so far. Inserting has no branch that a CPU could mispredict.
//
// The list runs down lane 0 of all its vectors, then down lane 1, and so on. So the entries before
// a vector's are those of the vector before it.

typedef long listed_row;

ALWAYS_INLINE int slot_of(int rank, int k) {
    return rank % CEIL_DIV(k, 4) * 4 + rank / CEIL_DIV(k, 4);
}

ALWAYS_INLINE int next_slot(int slot, int k) {
    return slot + 4 < CEIL_DIV(k, 4) * 4 ? slot + 4 : slot % 4 + 1;
}

ALWAYS_INLINE void clear_list(double* keys, long* rows, int k) {
    for (int v = 0; v < CEIL_DIV(k, 4); v++) {
        vstore4((double4)LAST_KEY, v, keys);
        vstore4((long4)INT_MAX, v, rows);
    }
}

ALWAYS_INLINE long4 go_after(double4 keys, long4 rows, double key, long row) {
    return (keys > key) | ((keys == key) & (rows > row));
}

ALWAYS_INLINE void insert(double* keys, long* rows, int k, double key, long row, int n_offered) {
    const int n_vectors = CEIL_DIV(k, 4);
    double4 old_keys = (double4)(-1, vload4(n_vectors - 1, keys).xyz);
    long4 old_rows = vload4(n_vectors - 1, rows).wxyz,
          moves = go_after(old_keys, old_rows, key, row);
    double4 arriving_keys = GREATER(old_keys, (double4)key);
    long4 arriving_rows = moves ? old_rows : (long4)row;
#pragma unroll 1
    for (int v = 0; v < n_vectors; v++) {
        old_keys = vload4(v, keys);
        old_rows = vload4(v, rows);
        moves = go_after(old_keys, old_rows, key, row);
        // Volatile, or the compiler makes these masked stores, which are several times slower.
        ((volatile double4*)keys)[v] = LESSER(old_keys, arriving_keys);
        ((volatile long4*)rows)[v] = moves ? arriving_rows : old_rows;
        arriving_keys = GREATER(old_keys, (double4)key);
        arriving_rows = moves ? old_rows : (long4)row;
    }
}
