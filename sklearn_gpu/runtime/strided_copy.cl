// Copies `size` elements between two strided tensors, counted in row-major order from
// `source_start` and `target_start`. Shapes and strides list the innermost axis first.
//   word_t  an integer as wide as an element, so that every bit is kept

inline long offset_of(long position, int rank, const long* shape, const long* strides) {
    long offset = 0;
#pragma unroll
    for (int axis = 0; axis < 8; axis++) {
        if (axis < rank - 1) {
            offset += position % shape[axis] * strides[axis];
            position /= shape[axis];
        } else if (axis == rank - 1) {
            offset += position * strides[axis];
        }
    }
    return offset;
}

kernel void copy_strided(global const word_t* source, long source_start, int source_rank,
                         const long source_shape[8], const long source_strides[8],
                         global word_t* target, long target_start, int target_rank,
                         const long target_shape[8], const long target_strides[8], long size) {
    // A group takes a run of elements, so that a CPU's cores write to different cache lines.
    const long n_groups = get_num_groups(0), share = (size + n_groups - 1) / n_groups;
    const long start = share * get_group_id(0), stop = min(size, start + share);
    for (long i = start + get_local_id(0); i < stop; i += get_local_size(0))
        target[offset_of(target_start + i, target_rank, target_shape, target_strides)] =
            source[offset_of(source_start + i, source_rank, source_shape, source_strides)];
}
