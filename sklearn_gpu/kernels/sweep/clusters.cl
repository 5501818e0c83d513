// What a silhouette keeps for a query, while the rows pass in the order of their clusters.

#define SUM 0    // Of its distances to the cluster that is passing.
#define OWN 1    // The sum for its own cluster.
#define OTHER 2  // The least mean for another.
#define N_KEPT 3

// Ends the cluster of `size` rows whose last is `row`. Queries are numbered as the rows are.
#define CLOSE_CLUSTER(kept, sum, query, row, size)        \
    {                                                     \
        const double mean = (sum) / (size);               \
        if ((query) <= (row) && (query) > (row) - (size)) \
            (kept)[OWN] = (sum);                          \
        else if (mean < (kept)[OTHER] || mean != mean)    \
            (kept)[OTHER] = mean;                         \
    }
