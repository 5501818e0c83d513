// Small chores on contiguous tensors.
//   value_t

// Runs a statement for each column j of each row i. A CPU takes whole rows, to spare divisions.
#if GROUP == 1
#define FOR_VALUES(i, j, statement) \
    FOR_EACH(i, n_rows)             \
        for (long j = 0; j < width; j++) statement
#else
#define FOR_VALUES(i, j, statement)                      \
    FOR_EACH(place, n_rows * width) {                    \
        const long i = place / width, j = place % width; \
        statement;                                       \
    }
#endif

kernel void take_rows(global const value_t* source, global const int* rows, long n_rows, long width,
                      global value_t* restrict target) {
    FOR_VALUES(i, j, target[i * width + j] = source[rows[i] * width + j]);
}

kernel void put_rows(global const value_t* source, global const int* rows, long n_rows, long width,
                     global value_t* target) {
    FOR_VALUES(i, j, target[rows[i] * width + j] = source[i * width + j]);
}

kernel void fill(global value_t* target, long size, value_t value) {
    FOR_EACH(i, size) target[i] = value;
}
