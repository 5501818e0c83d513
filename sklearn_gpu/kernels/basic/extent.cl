// The least and greatest magnitudes, found on the bits, where NaN and infinity are the greatest.
//   bits_t  a signed integer as wide as a value

#define MAGNITUDE_MASK (sizeof(bits_t) == 4 ? (bits_t)INT_MAX : (bits_t)LONG_MAX)
#define LANES 64
#define OWN_LANES (GROUP == 1 ? LANES : 1)

// Each group writes its least magnitude, less one so that zero wraps to the top, and its greatest.
kernel void find_extent(global const bits_t* values, long size, global bits_t* extents) {
    bits_t least[OWN_LANES], greatest[OWN_LANES];
    for (int own = 0; own < OWN_LANES; own++) least[own] = MAGNITUDE_MASK, greatest[own] = 0;
#define INCLUDE(own, i)                                              \
    least[own] = min(least[own], ((values[i] & MAGNITUDE_MASK) - 1) & MAGNITUDE_MASK), \
    greatest[own] = max(greatest[own], values[i] & MAGNITUDE_MASK)
    const long stop = share_stop(size);
    long i = share_start(size) + ITEM;
#pragma unroll 4
    for (; i + OWN_LANES <= stop; i += OWN_LANES * GROUP)
        for (int own = 0; own < OWN_LANES; own++) INCLUDE(own, i + own);
    for (; i < stop; i++) INCLUDE(0, i);
    for (int own = 1; own < OWN_LANES; own++)
        least[0] = min(least[0], least[own]), greatest[0] = max(greatest[0], greatest[own]);

    local bits_t leasts[GROUP], greatests[GROUP];
    leasts[ITEM] = least[0], greatests[ITEM] = greatest[0];
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        sync_group();
        if (ITEM < gap) {
            leasts[ITEM] = min(leasts[ITEM], leasts[ITEM + gap]);
            greatests[ITEM] = max(greatests[ITEM], greatests[ITEM + gap]);
        }
    }
    if (ITEM == 0) extents[2 * GROUP_ID] = leasts[0], extents[2 * GROUP_ID + 1] = greatests[0];
}
