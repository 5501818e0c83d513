// Each query's list of candidates: the packed positions that passed its limit, with their scores.
//
// A count above `capacity` means that the list overflowed, and the query must be escalated.

typedef struct {
    global int* counts;
    global float* scores;
    global int* positions;
    int capacity;
} Candidates;

ALWAYS_INLINE void put_candidate(Candidates lists, long query, int slot, float score,
                                 int position) {
    if (slot < lists.capacity) {
        lists.scores[query * lists.capacity + slot] = score;
        lists.positions[query * lists.capacity + slot] = position;
    }
}

ALWAYS_INLINE void add_candidate(Candidates lists, long query, float score, int position) {
    put_candidate(lists, query, atomic_inc(lists.counts + query), score, position);
}
