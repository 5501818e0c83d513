kernel void arange(global value_t* result, long n) {
    FOR_EACH(i, n) result[i] = (value_t)i;
}
