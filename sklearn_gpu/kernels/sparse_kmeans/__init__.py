"""K-means on sparse rows, with the bits of the same rows made dense.

A dense key adds its terms in nine *lanes*: eight running sums, and the leftover features. Terms of
zero change no sum. So each centre is kept as a list for each lane, of its values other than zero::

    rows (CSR) ──> screen: float32 products with a table of the centres
                     └──> near ties: float64 products ──> ties: the key, from the lists
    rows that moved ──> exact sums ──> the next lists, and the table

Where every row's key is wanted, ``leaps.cl`` adds a long run of a list in one step.
"""
