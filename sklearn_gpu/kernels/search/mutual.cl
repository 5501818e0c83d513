// Writes the row number of each position, and lists the rows whose lists have overflowed.
kernel void number_rows(long n_rows, long step, global const int* counts, int capacity,
                        global int* numbers, global int* overflowed, global int* n_overflowed) {
    FOR_EACH(position, n_rows) {
        const int row = numbers[position] = position * step % n_rows;
        if (counts[position] > capacity) overflowed[atomic_inc(n_overflowed)] = row;
    }
}
