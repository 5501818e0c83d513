// Sets a flag if two arrays differ anywhere.
//   word_t  an integer of their elements' size
kernel void compare(global const word_t* first, global const word_t* second, long size,
                    global int* differ) {
    word_t changed = 0;
    FOR_EACH(i, size) changed |= first[i] ^ second[i];
    if (changed) atomic_or(differ, 1);
}
