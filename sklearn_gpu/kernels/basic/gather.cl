// result[outer][i][inner] = source[outer][indices[i]][inner]. An index outside raises the flag.
//   word_t   an integer as wide as a value
//   index_t

kernel void gather(global const word_t* source, long n_outer, long length, long n_inner,
                   global const index_t* indices, long n_indices, global word_t* result,
                   global int* is_outside) {
    // A CPU takes whole runs of inner values, to spare divisions.
    const long run = GROUP == 1 ? n_inner : 1, n_runs = n_inner / run;
    FOR_EACH(task, n_outer * n_indices * n_runs) {
        const long pick = task / n_runs, given = indices[pick % n_indices];
        const long index = given < 0 ? given + length : given;
        if (index < 0 || index >= length) {
            atomic_or(is_outside, 1);
            continue;
        }
        const long first = (pick / n_indices * length + index) * n_inner + task % n_runs;
        for (long j = 0; j < run; j++) result[task * run + j] = source[first + j];
    }
}
