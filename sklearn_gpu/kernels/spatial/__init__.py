"""Search in few dimensions: rows in blocks, under a tree of bounding boxes.

``tree`` puts rows or queries in the order of a balanced k-d tree, cuts ordered rows into leaves and
draws the boxes. ``search`` walks the tree for each query, nearer boxes first.

All distances are the float64 ones that define the answer, and a box's bound is that same distance
to the box's nearest point, less a margin for directions. So the order affects speed alone: see
``docs/exactness.md``.
"""
