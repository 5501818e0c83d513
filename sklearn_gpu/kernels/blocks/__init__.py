"""A CPU's index of blocks: rows that lie near each other, as bytes around a centre of their own.

    row ──> point ──────────────> block ─────────────> codes
            its values or its     that of the          a byte for each coordinate,
            direction; or their   nearest seed; later  less the block's centre
            head and tail         copies get none

A query skips the blocks whose box or ball is too far. For each of the others it is coded around
that block's centre too, and multiplied with its codes. The few pairs that this can't drop are
measured in float64 at once, and go to the query's heap, so there is no list to overflow.

``look`` sees from a sample what structure the rows have, ``points`` maps rows to points, ``build``
makes the blocks, and ``search`` visits them. In ``labelling`` the centres of k-means do.
``forms`` knows the instructions that multiply bytes.
"""
