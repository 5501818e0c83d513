// Disjoint sets of rows, which any number of items may join at once.
//
// A parent is always a lower row. So a set's root is its lowest row, whatever the order of unions.

#ifdef __CUDACC__
#define atomic_cmpxchg atomicCAS
#endif

// Halves the path as it goes. A late write is harmless: an ancestor stays an ancestor.
ALWAYS_INLINE int root_of(volatile global int* parents, int row) {
    for (int parent; (parent = parents[row]) != row;) {
        const int grandparent = parents[parent];
        if (grandparent == parent) return parent;
        parents[row] = grandparent;
        row = grandparent;
    }
    return row;
}

// Returns the root that is one no longer, or -1 if the rows were in one set already.
ALWAYS_INLINE int unite(global int* parents, int a, int b) {
    for (;;) {
        a = root_of(parents, a);
        b = root_of(parents, b);
        if (a == b) return -1;
        const int high = max(a, b);
        if (atomic_cmpxchg(parents + high, high, min(a, b)) == high) return high;
    }
}

// A row whose component is negative is in no set, and stays so.
kernel void name_components(global int* parents, long n_rows, global int* components) {
    FOR_EACH(row, n_rows) {
        if (components[row] >= 0) components[row] = root_of(parents, row);
    }
}
