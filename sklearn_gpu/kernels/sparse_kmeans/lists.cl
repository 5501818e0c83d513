// Rows as CSR, and centres as a list of values for each lane of distance.cl.
//
// A column that is in use has a place, and the places of a lane are consecutive. A centre has a bit
// for each place, which is set if its list holds a value there. Lane 8 has the leftover features.

#define N_LANES 9
#define WORD 32

typedef struct {
    global const int* columns;
    global const x_t* values;
    int n_stored;
    double scale, squared_length;  // As in a Direction. Off the sphere the scale is 1.
} Row;

// These read a kernel's parameters.
#define ROW(i) row_at(starts, columns, values, lengths, i)
#define CENTRE(i) centre_at(bits, numbers, lane_words, i)

ALWAYS_INLINE Row row_at(global const long* starts, global const int* columns,
                         global const x_t* values, global const double* lengths, long i) {
    const Row row = {columns + starts[i], values + starts[i], (int)(starts[i + 1] - starts[i]),
                     lengths[2 * i], lengths[2 * i + 1]};
    return row;
}

ALWAYS_INLINE Direction direction_from(double scale, double squared_length) {
    const bool exists = squared_length != 0;
    const Direction direction = {scale, 0, 0, squared_length, exists ? 1 / sqrt(squared_length) : 0,
                                 exists};
    return direction;
}

// Where a centre's parts lie in `bits`: a word of marks and its rank, in turn, and then the lengths
// of the lists. A rank counts the lane's marks in earlier words.
#define N_WORDS ((long)8 * lane_words + 1)
#define BITS_SIZE (2 * N_WORDS + N_LANES)
#define MARKS_AT(centre, word) ((centre) * BITS_SIZE + 2 * (word))
#define COUNTS_AT(centre) MARKS_AT(centre, N_WORDS)

// The same in `numbers`: the lists, the running sums of their squares, the scale and squared
// length.
#define N_PLACES (WORD * N_WORDS)
#define LISTS_AT(centre) ((centre) * (2 * N_PLACES + 2))
#define LENGTH_AT(centre) (LISTS_AT(centre) + 2 * N_PLACES)
#define LANE_START(lane) ((long)(lane) * lane_words * WORD)

typedef struct {
    global const uint *bits, *counts;
    global const double *lists, *running;
    int lane_words;
    double scale, squared_length;
} Centre;

ALWAYS_INLINE Centre centre_at(global const uint* bits, global const double* numbers,
                               int lane_words, long i) {
    const Centre centre = {bits + MARKS_AT(i, 0),
                           bits + COUNTS_AT(i),
                           numbers + LISTS_AT(i),
                           numbers + LISTS_AT(i) + N_PLACES,
                           lane_words,
                           numbers[LENGTH_AT(i)],
                           numbers[LENGTH_AT(i) + 1]};
    return centre;
}

ALWAYS_INLINE int lane_of(int column, int n_features) {
    return column < n_features / 8 * 8 ? column % 8 : 8;
}

ALWAYS_INLINE int lowest_mark(uint marks) { return popcount(~marks & (marks - 1)); }

// A place in a lane's list: how many values come before it, and how many up to its end.
typedef struct {
    int before, through;
    double value;
} Entry;

ALWAYS_INLINE Entry entry_at(Centre centre, int lane, int place) {
    const int lane_words = centre.lane_words, bit = place % WORD;
    const uint marks = centre.bits[place / WORD * 2];
    const int before = centre.bits[place / WORD * 2 + 1] + popcount(marks & ((1u << bit) - 1));
    const int is_listed = marks >> bit & 1;
    const double listed = centre.lists[LANE_START(lane) + before];
    const Entry entry = {before, before + is_listed, is_listed ? listed : 0};
    return entry;
}

// Adds a TERM of entry `e` over a row, in the order of distance.cl.
#define ADD_STORED(total, row, TERM)                                                  \
    {                                                                                 \
        double s[8] = {0};                                                            \
        int e = 0;                                                                    \
        IN_ORDER for (; e < row.n_stored && row.columns[e] < n_features / 8 * 8; e++) \
            s[row.columns[e] % 8] += TERM;                                            \
        total = COMBINE_ARRAY(s);                                                     \
        IN_ORDER for (; e < row.n_stored; e++) total += TERM;                         \
    }
