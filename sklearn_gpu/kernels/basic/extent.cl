// The least and greatest magnitudes, found on the bits, where NaN and infinity are the greatest.
//   bits_t       a signed integer as wide as a value
//   x_t          the same, the values' type or, if IS_NARROW, a type that is measured as float
//   ALLOWS_GAPS  whether NaN counts as zero

#define MAGNITUDE_MASK (sizeof(bits_t) == 4 ? (bits_t)INT_MAX : (bits_t)LONG_MAX)
#define LANES 16

#if IS_NARROW
#define BITS_AT(i) as_int((float)READ_VALUE(values, i))
#define LANES_AT(i)                                           \
    as_int16((float16)(convert_float8(READ_EIGHT(values, i)), \
                       convert_float8(READ_EIGHT(values, i + 8))))
#else
#define BITS_AT(i) ((global const bits_t*)values)[i]
#define LANES_AT(i) PASTE(vload, LANES)(0, (global const bits_t*)values + i)
#endif

// These serve scalars and vectors. The shift spreads a sign, which only NaN leaves clear.
#if ALLOWS_GAPS
#define INFINITE_BITS (sizeof(bits_t) == 4 ? (bits_t)0x7f8 << 20 : (bits_t)((long)0x7ff << 52))
#define MAGNITUDE(bits)        \
    ((bits) & MAGNITUDE_MASK & \
     (((bits) & MAGNITUDE_MASK) - INFINITE_BITS - 1) >> (bits_t)(8 * sizeof(bits_t) - 1))
#else
#define MAGNITUDE(bits) ((bits) & MAGNITUDE_MASK)
#endif

// Less one, so that zero wraps to the top.
#define INCLUDE(least, greatest, bits)                          \
    least = min(least, (MAGNITUDE(bits) - 1) & MAGNITUDE_MASK), \
    greatest = max(greatest, MAGNITUDE(bits))

// A group writes the least magnitude, less one, and the greatest.
ALWAYS_INLINE void write_extent(bits_t least, bits_t greatest, local bits_t* leasts,
                                local bits_t* greatests, global bits_t* extent) {
    sync_group();
    leasts[ITEM] = least;
    greatests[ITEM] = greatest;
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        sync_group();
        if (ITEM < gap) {
            leasts[ITEM] = min(leasts[ITEM], leasts[ITEM + gap]);
            greatests[ITEM] = max(greatests[ITEM], greatests[ITEM + gap]);
        }
    }
    if (ITEM == 0) {
        extent[0] = leasts[0];
        extent[1] = greatests[0];
    }
}

ALWAYS_INLINE void measure(global const x_t* values, long start, long stop, local bits_t* leasts,
                           local bits_t* greatests, global bits_t* extent) {
    bits_t least = MAGNITUDE_MASK, greatest = 0;
    long i = start + ITEM;
#if GROUP == 1
    PASTE(bits_t, LANES) leasts_by_lane = least, greatests_by_lane = greatest;
    for (; i + LANES <= stop; i += LANES) INCLUDE(leasts_by_lane, greatests_by_lane, LANES_AT(i));
    for (int lane = 0; lane < LANES; lane++) {
        least = min(least, leasts_by_lane[lane]);
        greatest = max(greatest, greatests_by_lane[lane]);
    }
#endif
#pragma unroll 8
    for (; i < stop; i += GROUP) INCLUDE(least, greatest, BITS_AT(i));
    write_extent(least, greatest, leasts, greatests, extent);
}

// Measures each part of each of some arrays of `size` values.
kernel void find_extent(global const x_t* values, long n_arrays, long size, long n_parts,
                        global bits_t* extents) {
    local bits_t leasts[GROUP], greatests[GROUP];
    const long step = CEIL_DIV(size, n_parts);
    for (long task = GROUP_ID; task < n_arrays * n_parts; task += N_GROUPS) {
        const long start = task % n_parts * step;
        measure(values + task / n_parts * size, start, min(start + step, size), leasts, greatests,
                extents + 2 * task);
    }
}

// One group joins the extents of an array's parts.
kernel void join_extents(global const bits_t* extents, int n_parts, global bits_t* joined) {
    local bits_t leasts[GROUP], greatests[GROUP];
    bits_t least = MAGNITUDE_MASK, greatest = 0;
    for (int part = ITEM; part < n_parts; part += GROUP) {
        least = min(least, extents[2 * part]);
        greatest = max(greatest, extents[2 * part + 1]);
    }
    write_extent(least, greatest, leasts, greatests, joined);
}
