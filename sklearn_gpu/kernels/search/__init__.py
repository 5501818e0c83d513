"""Exact search of one slice of queries, by number or by radius. ``fused`` is the public form."""
