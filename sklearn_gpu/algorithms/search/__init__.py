"""Exact search of an index, for any number of queries: the k nearest, or all within a radius."""

from .index import Index
from .nearest import find_neighbours
from .within import find_within

__all__ = ["Index", "find_neighbours", "find_within"]
