// Gives each row a block, unless it is a later copy of another.

#define MOST_PROBES 16
#define NO_DIRECTION 0  // The hash of such rows, which count as copies: they have the same keys.

// It takes the rows from `first` to `stop`. Only a map with a head writes `heads`.
kernel void locate_rows(global const x_t* rows, long first, long stop, global const double* numbers,
                        double scale, int n_features, int width, int n_blocks,
                        global double* scratch, global float* heads, global int* homes,
                        global uint* hashes, global double* directions) {
    const Map map = map_of(numbers, scale, n_features, width, n_blocks);
    const long n_words = n_features * WORDS_PER_VALUE;
    FOR_EACH(task, CEIL_DIV(stop - first, LOCATED)) {
        long ids[LOCATED];
        Located found[LOCATED];
        for (int t = 0; t < LOCATED; t++) ids[t] = min(first + task * LOCATED + t, stop - 1);
        locate(map, rows, ids, scratch, found);
        for (int t = 0; t < LOCATED; t++) {
            homes[ids[t]] = found[t].home;
            keep_direction(directions, ids[t], found[t].direction);
            global const x_t* row = rows + ids[t] * n_features;
            hashes[ids[t]] = found[t].direction.exists
                                 ? hash_of((global const row_word_t*)row, n_words) | 1
                                 : NO_DIRECTION;
            for (int j = 0; j < width && has_head(map); j += 8)
                vstore8(convert_float8(vload8(0, found[t].point + j)), 0,
                        heads + ids[t] * width + j);
        }
    }
}

// One item chains each row to its next copy, and takes that one's home away. It goes backwards, so
// the table holds each value's earliest row so far. A copy that it misses is searched.
kernel void link_copies(global const x_t* rows, int first, int stop, int n_features,
                        global const uint* hashes, global int* table, long n_slots,
                        global int* homes, global int* next_copies) {
    global const row_word_t* words = (global const row_word_t*)rows;
    const long n_words = n_features * WORDS_PER_VALUE;
#define FIRST_SLOT(row) (hashes[row] * (ulong)n_slots >> 32)
    for (int row = stop - 1; row >= first; row--) {
        __builtin_prefetch(table + FIRST_SLOT(max(row - 16, 0)));
        global int* slots = table + FIRST_SLOT(row);
        for (int probe = 0; probe < MOST_PROBES; probe++) {
            const int later = slots[probe] - 1;
            if (later >= 0) {
                if (hashes[later] != hashes[row] ||
                    (hashes[row] != NO_DIRECTION &&
                     !have_same_bits(words + row * n_words, words + later * n_words, n_words)))
                    continue;
                next_copies[row] = later;
                homes[later] = -1;
            }
            slots[probe] = row + 1;
            break;
        }
    }
}
