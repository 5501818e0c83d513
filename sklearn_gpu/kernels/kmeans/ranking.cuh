// What the kernels of the tensor-core assignment share.

#define COLUMN_ERROR 0x1p-19  // A number has replaced a score's last three bits.

// Where a few centres are much longer than the rest, their errors would leave many rows undecided.
// Ranking then discounts each score by this share of the centre's squared length, which covers its
// error. Errors grow with the width, so wide rows need it sooner.
ALWAYS_INLINE float discount_for(global const float* centre_norms, int n_centres, int n_features,
                                 global const float* extremes) {
    const float norm = centre_norms[(long)(ITEM % 32) * n_centres / 32];
    const int n_short = __popc(__ballot_sync(0xffffffffu, 4 * norm < extremes[1]));
    return n_short > (n_features > 512 ? 16 : 24) ? 0x1p-8f : 0;
}

// Narrows an assignment to a ScoreRecord's counts.
ALWAYS_INLINE void narrow_to(global const int* counts, int n_before, long& n_rows, int& n_centres,
                             int& n_parts) {
    n_rows = min(n_rows, (long)max(counts[0] - n_before, 0));
    n_centres = counts[1];
    n_parts = min(n_parts, CEIL_DIV(n_centres, TILE));
}

ALWAYS_INLINE void count_changes(int changed, global int* n_changed) {
    changed = __reduce_add_sync(0xffffffffu, changed);
    if (ITEM % 32 == 0 && changed) atomic_add(n_changed, changed);
}
