// Passes a block of distances through `insert`, which comes after this file.
//   distance_t
//   WIDTH  the numbers that a query keeps. A few are copied to registers meanwhile

#define IS_NARROW (WIDTH <= 64)
#if IS_NARROW
typedef double* kept_t;
#else
typedef global double* kept_t;
#endif

#define DEFINE_INSERT                                                             \
    ALWAYS_INLINE void insert(kept_t kept, double distance, long query, long row, \
                              global const double* values)
DEFINE_INSERT;

// The distance from query i to row j is at i * x_step + j * y_step.
kernel void fold_block(global const distance_t* block, long n_x, long x_step, long first_x,
                       long n_y, long y_step, long first_y, global const double* values,
                       long n_values, global double* all_kept) {
    FOR_EACH(i, n_x) {
#if IS_NARROW
        double kept[WIDTH];
        for (int place = 0; place < WIDTH; place++) kept[place] = all_kept[i * WIDTH + place];
#else
        kept_t kept = all_kept + i * WIDTH;
#endif
        IN_ORDER for (long j = 0; j < n_y; j++) insert(
            kept, block[i * x_step + j * y_step], first_x + i, first_y + j, values + j * n_values);
        for (int place = 0; IS_NARROW && place < WIDTH; place++)
            all_kept[i * WIDTH + place] = kept[place];
    }
}
