// On a GPU an item measures one row or box at a time. Its neighbours have queries close to its own,
// so they mostly read the same ones.

#define LANES 1
#define ALIGNED
typedef double real;
#define load_reals(values) ((double)*(values))
#define store_reals(reals, values) (*(values) = (reals))

// A bit for each of the keys that is at most the limit.
ALWAYS_INLINE uint keys_at_most(const double* keys, int n_keys, double limit) {
    uint bits = 0;
#pragma unroll
    for (int i = 0; i < n_keys; i++) bits |= (uint)(keys[i] <= limit) << i;
    return bits;
}

ALWAYS_INLINE double least_bound(const double* bounds) {
    double least = bounds[0];
#pragma unroll
    for (int i = 1; i < FAN; i++) least = LESSER(least, bounds[i]);
    return least;
}

ALWAYS_INLINE void strike_out(double* bounds, int child) { bounds[child] = INFINITY; }
