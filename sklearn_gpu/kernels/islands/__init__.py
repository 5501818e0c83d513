"""A GPU's search of rows that lie in distant groups, or have many copies.

A product's error grows with the rows' distance from the origin that they are packed around. So the
distinct rows are sorted into *blocks*, like the inverted lists of an IVF index, and each block is
packed around a centre of its own. A *visit* is a query, packed around the centre of a block whose
ball may hold one of its neighbours. Visits are sorted by block too, and one launch screens all::

             rows:  | block 0 |  block 1   | 2 |
    visits to 0     | screened|            |   |
    visits to 1     |         |  screened  |   |
    visits to 2     |         |            | . |

Neither side is padded. A panel that two blocks share is multiplied for each, and the other's
scores are ignored.

``look`` tells whether rows need this. ``copies``, ``centres`` and ``blocks`` encode them.
``visits`` is the screen, for the searches in ``nearest`` and ``within``. ``labelling`` is
Lloyd's assignment, in which the centres of k-means come to the blocks.
"""
