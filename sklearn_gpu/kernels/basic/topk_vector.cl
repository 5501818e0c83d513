// Top-k with a heap, whose root is the last of the k best so far.
// A group keeps it in its own `capacity` entries of the scratch arrays.

#define STRIDE 16  // Values that one comparison with the root can rule out.

kernel void select_top(global const value_t* values, global const int* given_ids, int has_ids,
                       global const int* lengths, int has_lengths, long n_rows, int n_columns,
                       int n_parts, int k, global key_t* scratch_keys, global int* scratch_ids,
                       long capacity, global value_t* top_values, global index_t* top_ids) {
    global key_t* keys = scratch_keys + GROUP_ID * capacity;
    global int* ids = scratch_ids + GROUP_ID * capacity;
    FOR_EACH(task, n_rows * n_parts) {
        const Part part = part_of(task, n_parts, n_columns, lengths, has_lengths);
        global const value_t* row = values + part.offset;
#define ID_AT(i) (has_ids ? given_ids[part.offset + (i)] : (i))
        const int size = min(k, part.stop - part.start);
        for (int i = size - 1; i >= 0; i--)
            sift_down(keys, ids, size, i, key_of(row[part.start + i]), ID_AT(part.start + i));

        for (int start = part.start + size; start < part.stop; start += STRIDE) {
            if (start + STRIDE <= part.stop) {
                const value_t last = value_of(keys[0]);
                if (all(LARGEST ? vload16(0, row + start) < last : vload16(0, row + start) > last))
                    continue;
            }
            for (int i = start; i < min(start + STRIDE, part.stop); i++)
                if (precedes(key_of(row[i]), ID_AT(i), keys[0], ids[0]))
                    sift_down(keys, ids, size, 0, key_of(row[i]), ID_AT(i));
        }

        for (int i = k - 1; i >= 0; i--) {
            top_values[task * k + i] = value_of(i < size ? keys[0] : LAST_KEY);
            top_ids[task * k + i] = i < size ? ids[0] : NO_ID;
            if (i < size) sift_down(keys, ids, i, 0, keys[i], ids[i]);
        }
    }
}
