// What a query keeps between the tiles of a segment, and between launches.
//
// It passes over the rows twice: for those that share a feature with it, and then, only while they
// can still matter, for those that are apart. So ties among the latter seldom need measuring.

// One of a query's features that the segment has.
typedef struct {
    float code;
    int first, stop;  // Its list or, in `first`, its column.
    int from, to;     // The part of that list in the current tile.
} Term;

typedef struct {
    double length;
    double intercept, slope;  // They turn a limit on keys into one on scores.
    float head_norm;
    int n_listed, n_dense;  // Its terms: the former from the front, and the latter from the back.
    int position;           // Rows so far, over both passes.
} Query;

// An inner product's ranks don't depend on the query's size, so its codes have their own scale.
ALWAYS_INLINE double query_scale(SparseRow x, int n_features, double row_scale) {
    if (TERMS != PRODUCTS || DIRECTIONS) return row_scale;
    return USUAL_CODE * fmin(scale_for_size(length_of(x, n_features, GAPS)), 0x1p400);
}

kernel void start_queries(global const int* starts, global const int* features,
                          global double* values, long n_queries, int n_features, double row_scale,
                          global const int* list_features, global const int* list_starts,
                          global const int* list_columns, int n_lists, global int* all_terms,
                          global double* queries) {
    FOR_EACH(i, n_queries) {
        const SparseRow x = row_of(starts, features, values, i);
        const Coding coding =
            coding_of(x, values + starts[i], n_features, query_scale(x, n_features, row_scale));
        global Term* terms = (global Term*)all_terms + starts[i];
        Query query = {coding.length, -coding.offset, 0, 0, 0, 0, 0};
        double head_size = 0;
        for (int at = 0; at < x.n; at++) {
            const int list = count_below(list_features, n_lists, x.features[at]);
            if (list == n_lists || list_features[list] != x.features[at] || x.values[at] == 0)
                continue;
            Term term = {code_of(x.values[at], coding.scale), list_starts[list],
                         list_starts[list + 1], 0, 0};
            if (list_columns[list] < 0) {
                terms[query.n_listed++] = term;
            } else {
                term.first = list_columns[list];
                terms[x.n - ++query.n_dense] = term;
                head_size += size_of(term.code);
            }
        }
        query.head_norm = root_of(head_size);
        if (DIRECTIONS) {
            query.intercept += USUAL_CODE * USUAL_CODE;
            query.slope = USUAL_CODE * USUAL_CODE / 2;
        } else {
            query.slope = TERMS == PRODUCTS ? coding.scale * row_scale : size_of(row_scale) / 2;
        }
        ((global Query*)queries)[i] = query;
    }
}

// A row that scores less has a key above the limit. No score is less than NaN, which may come out.
ALWAYS_INLINE float least_score(global const Query* query, double limit) {
    const double score = query->intercept - query->slope * (limit + 0x1p-1000);
    const double capped = score > 0x1p120 ? 0x1p120 : score;
    return capped - fabs(capped) * 0x1p-22;
}

// Turns each query's heap into a sorted list.
kernel void sort_heaps(global double* all_keys, global int* all_rows, long n_queries, int k) {
    FOR_EACH(query, n_queries) {
        global double* keys = all_keys + query * k;
        global int* rows = all_rows + query * k;
        for (int size = k - 1; size > 0; size--) {
            const double key = keys[size];
            const int row = rows[size];
            keys[size] = keys[0];
            rows[size] = rows[0];
            sift_down(keys, rows, size, 0, key, row);
        }
    }
}
