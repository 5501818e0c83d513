// The least and greatest magnitudes, found on the bits, where NaN and infinity are the greatest.
//   bits_t  a signed integer as wide as a value

#define MAGNITUDE_MASK (sizeof(bits_t) == 4 ? (bits_t)INT_MAX : (bits_t)LONG_MAX)
#define LANES 16

// Less one, so that zero wraps to the top. It serves scalars and vectors.
#define INCLUDE(least, greatest, bits)                                    \
    least = min(least, (((bits) & MAGNITUDE_MASK) - 1) & MAGNITUDE_MASK), \
    greatest = max(greatest, (bits) & MAGNITUDE_MASK)

// Each group writes its least magnitude, less one, and its greatest.
kernel void find_extent(global const bits_t* values, long size, global bits_t* extents) {
    bits_t least = MAGNITUDE_MASK, greatest = 0;
    const long stop = share_stop(size);
    long i = share_start(size) + ITEM;
#if GROUP == 1
    PASTE(bits_t, LANES) leasts_by_lane = least, greatests_by_lane = greatest;
    for (; i + LANES <= stop; i += LANES)
        INCLUDE(leasts_by_lane, greatests_by_lane, PASTE(vload, LANES)(0, values + i));
    for (int lane = 0; lane < LANES; lane++) {
        least = min(least, leasts_by_lane[lane]);
        greatest = max(greatest, greatests_by_lane[lane]);
    }
#endif
#pragma unroll 8
    for (; i < stop; i += GROUP) INCLUDE(least, greatest, values[i]);

    local bits_t leasts[GROUP], greatests[GROUP];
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
        extents[2 * GROUP_ID] = leasts[0];
        extents[2 * GROUP_ID + 1] = greatests[0];
    }
}
