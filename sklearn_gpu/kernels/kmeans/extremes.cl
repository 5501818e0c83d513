// Three numbers that stand for any number of weights: they have the same range, and are valid only
// if those are. So the extremes of the parts' extremes are those of the whole.

typedef struct {
    double lowest;
    double least;     // Of those above zero, if there are any.
    double greatest;  // In magnitude, which is NaN if any is.
} Extremes;

ALWAYS_INLINE Extremes extremes_of(double weight) {
    const Extremes own = {weight, weight, fabs(weight)};
    return own;
}

ALWAYS_INLINE Extremes joined(Extremes a, Extremes b) {
    const bool is_less = b.least > 0 && !(a.least > 0 && a.least < b.least);
    const bool is_greater = (as_long(b.greatest) & LONG_MAX) > (as_long(a.greatest) & LONG_MAX);
    const Extremes both = {fmin(a.lowest, b.lowest), is_less ? b.least : a.least,
                           is_greater ? b.greatest : a.greatest};
    return both;
}

// A group measures a range of the weights, and writes to `found`. An empty range gives the first.
ALWAYS_INLINE void write_extremes(global const double* weights, long start, long stop,
                                  local Extremes* shared, global double* found) {
    Extremes own = extremes_of(weights[0]);
    for (long i = start + ITEM; i < stop; i += GROUP) own = joined(own, extremes_of(weights[i]));
    sync_group();
    shared[ITEM] = own;
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        sync_group();
        if (ITEM < gap) shared[ITEM] = own = joined(own, shared[ITEM + gap]);
    }
    if (ITEM == 0) found[0] = own.lowest, found[1] = own.least, found[2] = own.greatest;
}
