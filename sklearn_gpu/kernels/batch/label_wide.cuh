// The kernel `label` for wide rows, whose warps would crowd each other out of the cache. The
// centres stay in shared memory, and the rows in registers, which hold one block for each warp.
//   N_STEPS  steps of 16 features

kernel void label(global const x_t* rows, global const double* weights, global x_t* centres,
                  global int* labels, global long* states, global long* work, const long sizes[9],
                  const long places[16], int n_parts, long step) {
    extern __shared__ uint4 held[];
    const Problem p = PROBLEM_OF(GROUP_ID);
    if (step > p.state->last_step) return;
    const uint4* packed = ARRAY(p, uint4, OF_CENTRES);
    const int n_padded = CEIL_DIV(p.n_clusters, RUN) * RUN, n_words = n_padded * 2 * N_STEPS;
#pragma unroll 8
    for (int i = ITEM; i < n_words + n_padded / 2; i += GROUP) held[i] = packed[i];
    __syncthreads();
    const int n_changed = rank_rows<N_STEPS, 1>(p, {held, (float2*)(held + n_words)}, step == 2);
    if (n_changed) atomic_add(&p.state->n_changed, n_changed);
}
