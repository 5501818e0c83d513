// The rows within each query's radius, by ascending number.

#define MOST_RANKED 96
#define DIGIT_BITS 8
#define N_DIGITS (1 << DIGIT_BITS)

typedef struct {
    global double* distances;
    global long* rows;
} List;

// Quadratic, but without a branch.
ALWAYS_INLINE void sort_by_rank(List from, List to, int length) {
    int rows[MOST_RANKED];
    for (int i = 0; i < length; i++) rows[i] = from.rows[i];
    for (int i = length; i % 8; i++) rows[i] = INT_MAX;
    for (int i = 0; i < length; i++) {
        int rank = 0;
        for (int j = 0; j < CEIL_DIV(length, 8) * 8; j++) rank += rows[j] < rows[i];
        to.distances[rank] = from.distances[i];
        to.rows[rank] = rows[i];
    }
}

// One pass of a radix sort.
ALWAYS_INLINE void sort_by_digit(List from, List to, int length, int shift) {
    int places[N_DIGITS];
    for (int digit = 0; digit < N_DIGITS; digit++) places[digit] = 0;
    for (int i = 0; i < length; i++) places[from.rows[i] >> shift & (N_DIGITS - 1)]++;
    for (int digit = 0, total = 0; digit < N_DIGITS; digit++) {
        const int count = places[digit];
        places[digit] = total;
        total += count;
    }
    for (int i = 0; i < length; i++) {
        const long row = from.rows[i];
        const int place = places[row >> shift & (N_DIGITS - 1)]++;
        to.distances[place] = from.distances[i];
        to.rows[place] = row;
    }
}

// It first counts, and when the counts have become offsets, it copies. No key above a query's limit
// is within its radius. A budget makes it a trial, as in nearest.cl.
kernel void within_in_tree(global const x_t* queries, global const ulong* order, long n_queries,
                           int batch, global const leaf_t* values, global const int* numbers,
                           global const wide_t* boxes, global const int* first_rows,
                           global const int* all_tie, global const y_t* rows, int n_leaves,
                           int n_features, int height, global const double* constants,
                           global const double* radii, global const double* limits,
                           global const long* own_rows, int budget, global int* n_measured,
                           int copies, global long* tallies, global double* spare_distances,
                           global long* spare_indices, global double* distances,
                           global long* indices) {
    double point[MAX_FEATURES], bounds[MAX_HEIGHT][FAN] ALIGNED, keys[LEAF] ALIGNED;
    const Leaves leaves = leaves_of(values, numbers, boxes, n_leaves, n_features, height);
    int n_digits = 1;
    while (((long)n_leaves * LEAF - 1) >> (n_digits * DIGIT_BITS)) n_digits++;
    FOR_EACH_QUERY(task, n_queries, batch) {
        const long number = order[task] & 0xffffffff, own = own_rows[number];
        const Query query = query_of(queries + number * n_features, n_features, constants, point);
        const bool finds_none = !query.direction.exists && limits[number] < KEY_WITHOUT_DIRECTION;
        const double limit = finds_none ? -1 : fmin(limits[number], LAST_KEY);
        const double radius = radii[number];
        const long first = copies ? tallies[task] : 0;
        const int length = copies ? tallies[task + 1] - first : 0;
        if (copies && length == 0) continue;
        // Each pass of the sort goes from one list to the other, and the last must end in the
        // result.
        const List result = {distances + first, indices + first};
        const List spare = {spare_distances + first, spare_indices + first};
        const bool starts_spare = length <= MOST_RANKED || n_digits % 2;
        List found = starts_spare ? spare : result, other = starts_spare ? result : spare;

        Walk walk = walk_from_root(boxes, first_rows, all_tie, rows, n_leaves, n_features, height);
        int n_found = 0;
        for (long leaf; (leaf = next_leaf(&walk, bounds, query, point, limit, INT_MAX)) >= 0;) {
            measure_leaf(query, point, n_features, leaves, leaf, keys);
            uint near = candidates(query, keys, limit);
            near = confirmed(&walk, query, numbers + leaf * LEAF, near, limit, keys);
            for (; near; near &= near - 1) {
                const double distance = distance_of(keys[lowest_bit(near)]);
                const int row = numbers[leaf * LEAF + lowest_bit(near)];
                if (!(distance <= radius) || row == own) continue;
                if (copies) {
                    found.distances[n_found] = distance;
                    found.rows[n_found] = row;
                }
                n_found++;
            }
            if (budget && walk.n_measured > budget) break;
        }

        if (budget) n_measured[number] = walk.n_measured;
        if (!copies) {
            tallies[task] = n_found;
        } else if (length <= MOST_RANKED) {
            sort_by_rank(found, other, length);
        } else {
            for (int digit = 0; digit < n_digits; digit++) {
                sort_by_digit(found, other, length, digit * DIGIT_BITS);
                const List sorted = other;
                other = found;
                found = sorted;
            }
        }
    }
}
