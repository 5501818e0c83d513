// Helpers that let one kernel serve both a CPU's groups of one item and a GPU's large ones.
//   GROUP  items in a work-group

#if GROUP == 1
#define ITEM 0
#define sync_group()
#define count_in_group(counter, amount) ((*(counter) += (amount)) - (amount))
#else
#define ITEM ((int)get_local_id(0))
#define sync_group() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define count_in_group(counter, amount) atomic_add(counter, amount)
#endif

// At most the value of a maximum that other items are raising. Looking first spares most atomics,
// but between the items of an OpenCL work-group it is a data race.
#if GROUP == 1 || defined(__CUDACC__)
#define peek(maximum) (*(maximum))
#else
#define peek(maximum) 0
#endif

#define GROUP_ID ((long)get_group_id(0))
#define N_GROUPS ((long)get_num_groups(0))
#define CEIL_DIV(size, step) (((size) + (step) - 1) / (step))
#define PASTE_TOKENS(a, b) a##b
#define PASTE(a, b) PASTE_TOKENS(a, b)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

#ifdef __CUDACC__
typedef signed char schar;  // Its char has no sign on Arm.
#else
typedef char schar;
#endif

// How rows of x_t and y_t are read. basic/stored.cl replaces these if either is narrow.
#define READ_VALUE(row, j) (row)[j]
#define READ_LANES(n, row, j) PASTE(vload, n)(0, (row) + (j))  // 8 or 16.
#define READ_EIGHT(row, j) READ_LANES(8, row, j)
#define READ_DOUBLES(row, j) convert_double8(READ_EIGHT(row, j))

// This group's share of n tasks is the range from share_start(n) to share_stop(n).
ALWAYS_INLINE long share_start(long n) { return min(n, CEIL_DIV(n, N_GROUPS) * GROUP_ID); }
ALWAYS_INLINE long share_stop(long n) { return min(n, CEIL_DIV(n, N_GROUPS) * (GROUP_ID + 1)); }

// Runs its body once for each i below n, somewhere on the device.
#define FOR_EACH(i, n) \
    for (long i = share_start(n) + ITEM, i##_stop = share_stop(n); i < i##_stop; i += GROUP)
