// Tensors lack most narrow integers, so these arrive as words.
kernel void widen(global const int* words, long size, global double* target) {
    global const narrow_t* source = (global const narrow_t*)words;
    FOR_EACH(i, size) target[i] = source[i];
}
