// Small chores on contiguous tensors.
//   value_t

kernel void take_rows(global const value_t* source, global const int* rows, long n_rows, long width,
                      global value_t* target) {
    FOR_EACH(i, n_rows * width) target[i] = source[rows[i / width] * width + i % width];
}

kernel void put_rows(global const value_t* source, global const int* rows, long n_rows, long width,
                     global value_t* target) {
    FOR_EACH(i, n_rows * width) target[rows[i / width] * width + i % width] = source[i];
}

kernel void fill(global value_t* target, long size, value_t value) {
    FOR_EACH(i, size) target[i] = value;
}
