"""Exact nearest-neighbour search of one slice of queries."""
