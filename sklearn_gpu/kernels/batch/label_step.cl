// A GPU's step over the rows, as kernels of its own: they need very different numbers of registers.

kernel void label(global const x_t* rows, global const double* weights, global x_t* centres,
                  global int* labels, global long* states, global long* work, const long sizes[9],
                  const long places[16], int n_parts, long step) {
    const Problem p = PROBLEM_OF(GROUP_ID);
    if (step > p.state->last_step) return;
    const int n_changed = label_rows(p, step == 2);
    if (n_changed) atomic_add(&p.state->n_changed, n_changed);
}

kernel void count(global const x_t* rows, global const double* weights, global x_t* centres,
                  global int* labels, global long* states, global long* work, const long sizes[9],
                  const long places[16], int n_parts, long step) {
    local int moved[MOVED_WINDOW], n_moved;
    const Problem p = PROBLEM_OF(GROUP_ID);
    if (step < p.state->last_step) count_rows(p, moved, &n_moved);
}
