// A query's visit to a tile of rows: what both forms need for it.
//
// A query's limit is the root of its heap. In a radius search that never moves, and the rows that
// precede it go to one list for all queries.

// A sum starts as -0, and no term brings it back to that. So it tells whether there has been any.
#define NO_TERMS (-0.0f)
#define NO_TERMS_BITS INT_MIN

// Rough nanoseconds of a core, by which a launch ends in time.
#define MEASURING_WORK(n_values) (50 + 3 * (long)(n_values))
#define SCANNING_WORK(n_rows, n_dense) (50 + (long)(n_rows) * (4 + (n_dense)) / 16)
#define ENDLESS_WORK ((long)1 << 48)

typedef struct {
    global const int *starts, *features;
    global const double *values, *lengths;
    global const float *offsets, *head_norms, *columns;
    global const int* listed_rows;
    global const float* listed_codes;
    int first_row, n_features, n_columns, longest;
} Segment;

typedef struct {
    global int *count, *pairs;
    global double* keys;
    int enough;  // 0 unless the search is by radius. Past it, each group has room for one tile.
} Matches;

typedef struct {
    SparseRow x;
    global const Query* query;
    global Term* terms;
    global double* heap_keys;
    global int* heap_rows;
    int number, own_row, k;
    int start, stop;
    bool is_apart;  // The second pass.
} Visit;

// Whether a row whose score has passed needs measuring.
ALWAYS_INLINE bool is_candidate(const Visit* visit, const Segment* y, int row) {
    if (y->first_row + row == visit->own_row) return false;
    if (!visit->is_apart) return true;
    const double x_length = visit->query->length, y_length = y->lengths[row];
    const double least = least_key_apart(x_length, y_length, (long)visit->x.n + y->longest,
                                         x_length == 0 || y_length == 0);
    return precedes(least, y->first_row + row, visit->heap_keys[0], visit->heap_rows[0]);
}

ALWAYS_INLINE double key_to(const Visit* visit, const Segment* y, int row) {
    return sparse_key(visit->x, visit->query->length,
                      row_of(y->starts, y->features, y->values, row), y->lengths[row],
                      y->n_features);
}

// Keeps a measured row if it precedes the limit, and returns the work to count for it.
ALWAYS_INLINE long offer(const Visit* visit, const Segment* y, const Matches* matches, int row,
                         double key) {
    const long work = MEASURING_WORK((long)visit->x.n + y->starts[row + 1] - y->starts[row]);
    row += y->first_row;
    if (!precedes(key, row, visit->heap_keys[0], visit->heap_rows[0])) return work;
    if (!matches->enough) {
        sift_down(visit->heap_keys, visit->heap_rows, visit->k, 0, key, row);
        return work;
    }
    const int slot = atomic_inc(matches->count);
    matches->pairs[2 * slot] = visit->number;
    matches->pairs[2 * slot + 1] = row;
    matches->keys[slot] = key;
    return slot < matches->enough ? work : ENDLESS_WORK;
}
