kernel void to_float64(global const value_t* source, long size, global double* target) {
    FOR_EACH(i, size) target[i] = source[i];
}
