// What is made of each query's k nearest rows, with the bits of scikit-learn's NumPy code.
//
// Every kernel takes the neighbours first and its result last, and an item takes a query.
//   MOST_K      the most neighbours
//   real_t      in which targets or densities are added
//   table_t     of the fitted rows' targets, distances or densities
//   word_t      an integer as wide as a class's name

// NumPy's order for a short, contiguous axis. TERM is an expression of i.
#define ADD_AS_NUMPY(type, total, n, TERM)                                             \
    type total = 0;                                                                    \
    {                                                                                  \
        type s[8] = {0};                                                               \
        IN_ORDER for (int first = 0; first + 8 <= (n); first += 8) UNROLLED(lane, 8) { \
            const int i = first + lane;                                                \
            s[lane] += (TERM);                                                         \
        }                                                                              \
        total = COMBINE_ARRAY(s);                                                      \
        IN_ORDER for (int i = (n) - (n) % 8; i < (n); i++) total += (TERM);            \
    }

// OpenCL's division of floats isn't correctly rounded. This is, for both types.
ALWAYS_INLINE real_t quotient(double a, double b) { return a / b; }

// Equal weights, or inverse distances. Neighbours at distance 0 share all the weight.
ALWAYS_INLINE void weigh(global const double* distances, int k, int by_distance, double* weights) {
    bool is_on_a_row = false;
    for (int i = 0; i < k; i++) {
        weights[i] = by_distance ? 1 / distances[i] : 1;
        is_on_a_row |= isinf(weights[i]) != 0;
    }
    for (int i = 0; is_on_a_row && i < k; i++) weights[i] = isinf(weights[i]) != 0;
}

// For each output, the name of the class with the most weight. Ties go to the lower code.
kernel void vote(global const double* distances, global const long* indices, long n_queries, int k,
                 int by_distance, global const int* codes, long n_outputs,
                 global const word_t* names, global word_t* result) {
    FOR_EACH(query, n_queries) {
        double weights[MOST_K];
        int votes[MOST_K];
        weigh(distances + query * k, k, by_distance, weights);
        for (long output = 0; output < n_outputs; output++) {
            for (int i = 0; i < k; i++)
                votes[i] = codes[indices[query * k + i] * n_outputs + output];
            int winner = votes[0];
            double most = -1;
            for (int code = -1;;) {
                int next = INT_MAX;
                for (int i = 0; i < k; i++) next = votes[i] > code ? min(next, votes[i]) : next;
                if ((code = next) == INT_MAX) break;
                ADD_AS_NUMPY(double, weight, k, votes[i] == code ? weights[i] : 0);
                if (weight > most) most = weight, winner = code;
            }
            result[query * n_outputs + output] = names[winner];
        }
    }
}

// Each class's share of the weight. With equal weights, their sum is k in any order.
kernel void share(global const double* distances, global const long* indices, long n_queries, int k,
                  int by_distance, global const int* codes, int n_classes, global double* result) {
    FOR_EACH(query, n_queries) {
        double weights[MOST_K];
        global double* shares = result + query * n_classes;
        weigh(distances + query * k, k, by_distance, weights);
        for (int code = 0; code < n_classes; code++) shares[code] = 0;
        for (int i = 0; i < k; i++) shares[codes[indices[query * k + i]]] += weights[i];
        ADD_AS_NUMPY(double, total, n_classes, shares[i]);
        for (int code = 0; code < n_classes; code++) shares[code] /= total;
    }
}

// The mean of each output. NumPy adds several unweighted outputs a whole row at a time.
kernel void average(global const double* distances, global const long* indices, long n_queries,
                    int k, int by_distance, global const table_t* targets, long n_outputs,
                    global real_t* result) {
    FOR_EACH(query, n_queries) {
        double weights[MOST_K];
        weigh(distances + query * k, k, by_distance, weights);
        ADD_AS_NUMPY(double, weight, k, weights[i]);
        for (long output = 0; output < n_outputs; output++) {
#define TARGET(i) targets[indices[query * k + (i)] * n_outputs + output]
            real_t sum = 0;
            if (by_distance || n_outputs == 1) {
                ADD_AS_NUMPY(real_t, total, k, (real_t)(TARGET(i) * weights[i]));
                sum = total;
            } else {
                IN_ORDER for (int i = 0; i < k; i++) sum += TARGET(i);
            }
            result[query * n_outputs + output] = quotient(sum, weight);
        }
    }
}

// The local reachability density. `radii` has each fitted row's distance to its k-th neighbour.
kernel void find_density(global const double* distances, global const long* indices, long n_queries,
                         int k, int rounds_distances, global const table_t* radii,
                         global real_t* result) {
    FOR_EACH(query, n_queries) {
#define DISTANCE(i) \
    (rounds_distances ? (float)distances[query * k + (i)] : distances[query * k + (i)])
        ADD_AS_NUMPY(real_t, total, k,
                     fmax((real_t)DISTANCE(i), (real_t)radii[indices[query * k + i]]));
        result[query] = quotient(1, quotient(total, k) + (real_t)1e-10);
    }
}

// Minus the local outlier factor, from the queries' densities and the fitted rows'.
kernel void find_factor(global const double* distances, global const long* indices, long n_queries,
                        int k, global const real_t* own, global const table_t* densities,
                        global real_t* result) {
    FOR_EACH(query, n_queries) {
        ADD_AS_NUMPY(real_t, total, k, quotient(densities[indices[query * k + i]], own[query]));
        result[query] = -quotient(total, k);
    }
}
