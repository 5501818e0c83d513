// A sorted list of the k nearest so far.

typedef int listed_row;

ALWAYS_INLINE int slot_of(int rank, int k) { return rank; }
ALWAYS_INLINE int next_slot(int slot, int k) { return slot + 1; }

ALWAYS_INLINE void clear_list(double* keys, int* rows, int k) {
    keys[k - 1] = LAST_KEY;
    rows[k - 1] = INT_MAX;
}

// n_offered rows came before this one.
ALWAYS_INLINE void insert(double* keys, int* rows, int k, double key, int row, int n_offered) {
    if (!precedes(key, row, keys[k - 1], rows[k - 1])) return;
    int i = min(n_offered, k - 1);
    for (; i > 0 && precedes(key, row, keys[i - 1], rows[i - 1]); i--) {
        keys[i] = keys[i - 1];
        rows[i] = rows[i - 1];
    }
    keys[i] = key;
    rows[i] = row;
}
