// A band pairs each panel with those from `first_offset` up to `stop_offset` places after it.
//
// A task is one panel, with a range of its offsets. Neighbouring tasks read nearly the same panels,
// which then stay in cache.

typedef struct {
    int own, start, stop;
} BandTask;

ALWAYS_INLINE BandTask band_task(int n_panels, int first_offset, int stop_offset,
                                 int panels_per_task) {
    const int n_owners = n_panels - first_offset, own = GROUP_ID % n_owners;
    const int offset = first_offset + GROUP_ID / n_owners * panels_per_task;
    const BandTask task = {own, own + offset,
                           min(own + min(offset + panels_per_task, stop_offset), n_panels)};
    return task;
}
