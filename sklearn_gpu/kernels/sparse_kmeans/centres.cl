// Making the centres' lists, and the screen's table from those.

#define LANE_OF_WORD(word) ((word) / lane_words)

// Where the values of a word's marks start in `numbers`.
#define LISTED_AT(bits, centre, word) \
    (LISTS_AT(centre) + LANE_START(LANE_OF_WORD(word)) + bits[MARKS_AT(centre, word) + 1])

// Entries are a centre's number and a place, in turn.
kernel void mark_entries(global const int* entries, long n_entries, global uint* bits,
                         int lane_words) {
    FOR_EACH(i, n_entries) {
        const int place = entries[2 * i + 1];
        atomic_or(bits + MARKS_AT(entries[2 * i], place / WORD), 1u << place % WORD);
    }
}

kernel void rank_marks(global uint* bits, int lane_words, long n_centres) {
    FOR_EACH(task, n_centres * N_LANES) {
        const long centre = task / N_LANES, lane = task % N_LANES;
        uint rank = 0;
        for (long word = lane * lane_words; word < min((lane + 1) * lane_words, N_WORDS); word++) {
            bits[MARKS_AT(centre, word) + 1] = rank;
            rank += popcount(bits[MARKS_AT(centre, word)]);
        }
        bits[COUNTS_AT(centre) + lane] = rank;
    }
}

kernel void list_entries(global const int* entries, global const double* values, long n_entries,
                         global const uint* bits, global double* numbers, int lane_words) {
    FOR_EACH(i, n_entries) {
        const long centre = entries[2 * i], word = entries[2 * i + 1] / WORD;
        const uint earlier = bits[MARKS_AT(centre, word)] & ((1u << entries[2 * i + 1] % WORD) - 1);
        numbers[LISTED_AT(bits, centre, word) + popcount(earlier)] = values[i];
    }
}

// A group adds a centre's magnitudes or its scaled squares, in the order of distance.cl. It keeps
// the running sums.
ALWAYS_INLINE double add_lists(global const uint* counts, global double* lists, int lane_words,
                               bool are_squares, double scale, local double* s) {
#define LISTED_TERM(at) (are_squares ? (lists[at] * scale) * (lists[at] * scale) : fabs(lists[at]))
    sync_group();
    for (int lane = ITEM; lane < 8; lane += GROUP) {
        double sum = 0;
        IN_ORDER for (long at = LANE_START(lane); at < LANE_START(lane) + counts[lane]; at++)
            lists[N_PLACES + at] = sum += LISTED_TERM(at);
        s[lane] = sum;
    }
    sync_group();
    double total = COMBINE_ARRAY(s);
    IN_ORDER for (long at = LANE_START(8); at < LANE_START(8) + counts[8]; at++) total +=
        LISTED_TERM(at);
    return total;
}

kernel void measure_centres(global const uint* bits, global double* numbers, int lane_words,
                            long n_centres) {
    local double s[8];
    for (long i = share_start(n_centres); i < share_stop(n_centres); i++) {
        global const uint* counts = bits + COUNTS_AT(i);
        global double* lists = numbers + LISTS_AT(i);
        const double scale =
            DIRECTIONS ? scale_for_size(add_lists(counts, lists, lane_words, false, 1, s)) : 1;
        const double squared_length = add_lists(counts, lists, lane_words, true, scale, s);
        if (ITEM == 0) numbers[LENGTH_AT(i)] = scale, numbers[LENGTH_AT(i) + 1] = squared_length;
    }
}

// Changes the table from the old centres to these. Each word's squared shift goes to `shifts`.
kernel void tabulate_centres(global const uint* bits, global const double* numbers, int lane_words,
                             long n_centres, global const uint* old_bits,
                             global const double* old_numbers, global float* table,
                             global float* squares, int width, double scale,
                             global double* shifts) {
    FOR_EACH(task, N_WORDS * n_centres) {
        const long word = (uint)task / (uint)n_centres, i = task - word * n_centres;
        const uint marks = bits[MARKS_AT(i, word)], old_marks = old_bits[MARKS_AT(i, word)];
        const double own_scale = numbers[LENGTH_AT(i)], squared_length = numbers[LENGTH_AT(i) + 1];
        if (word == 0) squares[i] = (DIRECTIONS ? 1 : squared_length) * scale * scale;
        double shift = 0;
        if (marks | old_marks) {
            const Direction direction = direction_from(own_scale, squared_length);
            global const double* list = numbers + LISTED_AT(bits, i, word);
            global const double* old_list = old_numbers + LISTED_AT(old_bits, i, word);
            for (uint left = marks | old_marks; left; left &= left - 1) {
                const int bit = lowest_mark(left);
                const double value = marks >> bit & 1 ? *list++ : 0;
                shift += squared_gap(value, old_marks >> bit & 1 ? *old_list++ : 0);
                table[(word * WORD + bit) * width + i] = coordinate(direction, value) * scale;
            }
        }
        shifts[task] = shift;
    }
}

// Writes the listed values to a matrix of zeros. `columns` has one for each place.
kernel void spread_centres(global const uint* bits, global const double* numbers, int lane_words,
                           long n_centres, global const int* columns, long n_columns,
                           global x_t* matrix) {
    FOR_EACH(task, n_centres * N_WORDS) {
        const long i = task / N_WORDS, word = task % N_WORDS;
        global const double* list = numbers + LISTED_AT(bits, i, word);
        for (uint left = bits[MARKS_AT(i, word)]; left; left &= left - 1)
            matrix[i * n_columns + columns[word * WORD + lowest_mark(left)]] = *list++;
    }
}
