// result = EXPRESSION(x, y, g), over up to three inputs.
//   T         the type of every input, and of the result
//   N_INPUTS

// The expression sees only the inputs that exist, so that naming another doesn't compile.
#if N_INPUTS == 1
ALWAYS_INLINE T evaluate(const T x) { return (T)(EXPRESSION); }
#define EVALUATE_AT(x_at, y_at, g_at) evaluate(xs[x_at])
#elif N_INPUTS == 2
ALWAYS_INLINE T evaluate(const T x, const T y) { return (T)(EXPRESSION); }
#define EVALUATE_AT(x_at, y_at, g_at) evaluate(xs[x_at], ys[y_at])
#else
ALWAYS_INLINE T evaluate(const T x, const T y, const T g) { return (T)(EXPRESSION); }
#define EVALUATE_AT(x_at, y_at, g_at) evaluate(xs[x_at], ys[y_at], gs[g_at])
#endif

#define BATCH 4  // Loads that a GPU's item has in flight before it stores.

kernel void map_contiguous(global const T* xs, global const T* ys, global const T* gs, long size,
                           global T* result) {
#if GROUP == 1
    FOR_EACH(i, size) result[i] = EVALUATE_AT(i, i, i);
#else
    for (long i = GROUP_ID * GROUP * BATCH + ITEM; i < size; i += N_GROUPS * GROUP * BATCH) {
        T batch[BATCH];
#pragma unroll
        for (int b = 0; b < BATCH; b++) {
            const long at = min(i + b * GROUP, size - 1);
            batch[b] = EVALUATE_AT(at, at, at);
        }
#pragma unroll
        for (int b = 0; b < BATCH; b++)
            if (i + b * GROUP < size) result[i + b * GROUP] = batch[b];
    }
#endif
}

// Shapes and strides list the innermost axis first. A CPU's item goes on along that axis.
kernel void map_strided(global const T* xs, global const T* ys, global const T* gs, long size,
                        int rank, const long shape[8], const long x_strides[8],
                        const long y_strides[8], const long g_strides[8], global T* result) {
    const long stop = share_stop(size);
    for (long i = share_start(size) + ITEM; i < stop;) {
        long x_at = 0, y_at = 0, g_at = 0, rest = i;
#pragma unroll
        for (int axis = 0; axis < 8; axis++)
            if (axis < rank) {
                const long along = rest % shape[axis];
                rest /= shape[axis];
                x_at += along * x_strides[axis];
                y_at += along * y_strides[axis];
                g_at += along * g_strides[axis];
            }
        const long run = GROUP == 1 ? min(stop - i, shape[0] - i % shape[0]) : 1;
        for (long j = 0; j < run; j++)
            result[i + j] = EVALUATE_AT(x_at + j * x_strides[0], y_at + j * y_strides[0],
                                        g_at + j * g_strides[0]);
        i += run * GROUP;
    }
}
