// Sums of rows by label. Each chunk of rows is added in order, and then the chunks are.
//   value_t, label_t, total_t, result_t

// `totals` is [chunk][label][column], and starts as zeros. A label too large raises the flag.
kernel void add_chunks(global const value_t* values, global const label_t* labels, long n_rows,
                       long width, long n_labels, long n_chunks, global total_t* totals,
                       global int* is_outside) {
    // A CPU takes whole rows, and a GPU's items adjacent columns.
    const long run = GROUP == 1 ? width : 1, n_runs = width / run;
    const long chunk_rows = CEIL_DIV(n_rows, n_chunks);
    FOR_EACH(task, n_chunks * n_runs) {
        const long chunk = task / n_runs, column = task % n_runs;
        for (long row = chunk * chunk_rows; row < min(n_rows, (chunk + 1) * chunk_rows); row++) {
            const long label = labels[row];
            if (label >= n_labels) atomic_or(is_outside, 1);
            if (label < 0 || label >= n_labels) continue;
            global total_t* own = totals + (chunk * n_labels + label) * width + column;
            for (long j = 0; j < run; j++) own[j] += values[row * width + column + j];
        }
    }
}

kernel void join_chunks(global const total_t* totals, long size, long n_chunks,
                        global result_t* result) {
    FOR_EACH(i, size) {
        total_t total = 0;
#ifdef __clang__  // Intel's loop vectoriser would reorder the sum.
#pragma clang loop vectorize(disable)
#endif
        for (long chunk = 0; chunk < n_chunks; chunk++) total += totals[chunk * size + i];
        result[i] = total;
    }
}
