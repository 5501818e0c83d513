// The keys by which a node's rows are halved. A node is an aligned run of a power of two of keys.
//
// A key's low word is its row's number, so no two are equal, and copies of a row stay in the order
// of their numbers. The high word orders the rows along the node's axis.
//   y_t

#define SAMPLE_SIZE 32

ALWAYS_INLINE long row_of(ulong key) { return key & 0xffffffff; }

// Measured from a row of the node, so that 32 bits tell rows apart even far from the origin.
ALWAYS_INLINE ulong key_along(global const y_t* column, int n_features, double origin, long row) {
    const long bits = as_long(READ_VALUE(column, row * n_features) - origin + 0.0);  // Never -0.
    return (as_ulong(bits ^ (bits >> 63 | LONG_MIN)) >> 32 << 32) | row;
}

// The feature that varies most in a sample. Where none varies, the levels take turns.
ALWAYS_INLINE int widest_axis(global const y_t* rows, int n_features, global const ulong* keys,
                              long n_keys, long node_size) {
    global const y_t* sample[SAMPLE_SIZE];
    for (int i = 0; i < SAMPLE_SIZE; i++)
        sample[i] = rows + row_of(keys[i * n_keys / SAMPLE_SIZE]) * n_features;
    int axis = popcount((uint)(node_size - 1)) % n_features;
    double widest = 0;
    for (int j = 0; j < n_features; j++) {
        double sum = 0, squares = 0;
        for (int i = 1; i < SAMPLE_SIZE; i++) {
            const double gap = (double)READ_VALUE(sample[i], j) - READ_VALUE(sample[0], j);
            sum += gap;
            squares += gap * gap;
        }
        const double spread = squares - sum * sum / SAMPLE_SIZE;
        axis = spread > widest ? j : axis;
        widest = spread > widest ? spread : widest;
    }
    return axis;
}

kernel void number_keys(global ulong* keys, long n_rows) {
    FOR_EACH(i, n_rows) keys[i] = i;
}
