"""A float64 sum over rows on many workers, in the order in which one device adds them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..kernels.basic.summation import ROW_CHUNK, sum_on_host


def block_pieces(span: range, size: int) -> Iterator[range]:
    """Cut row numbers at the multiples of `size`."""
    for start in range(span.start - span.start % size, span.stop, size):
        yield range(max(start, span.start), min(start + size, span.stop))


class PartialTotal(NamedTuple):
    """A device adds blocks of rows, then their totals. A block that chunks share has to wait.

    Attributes
    ----------
    blocks : dict
        The total of each whole block, by its number.
    pieces : dict
        The terms of the other blocks, by their first row.
    """

    blocks: dict[int, float]
    pieces: dict[int, np.ndarray]

    @classmethod
    def of(cls, chunks: Iterable[tuple[range, np.ndarray]]) -> "PartialTotal":
        pieces = {
            piece.start: terms[piece.start - span.start : piece.stop - span.start]
            for span, terms in chunks
            for piece in block_pieces(span, ROW_CHUNK)
        }
        return cls.combine(cls({}, pieces))

    @classmethod
    def combine(cls, *parts: "PartialTotal") -> "PartialTotal":
        blocks = {block: total for part in parts for block, total in part.blocks.items()}
        by_block: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
        for part in parts:
            for start, terms in part.pieces.items():
                by_block[start // ROW_CHUNK][start] = terms
        waiting = {}
        for block, pieces in by_block.items():
            if sum(map(len, pieces.values())) == ROW_CHUNK:
                blocks[block] = float(sum_on_host(_in_order(pieces))[0])
            else:
                waiting.update({start: terms.copy() for start, terms in pieces.items()})
        return cls(blocks, waiting)

    def total(self) -> float:
        """Return the sum, once every row is in. Only the last block can still be in pieces."""
        if not self.blocks:
            return float(sum_on_host(_in_order(self.pieces))[0])
        totals = [self.blocks[block] for block in range(len(self.blocks))]
        if self.pieces:
            last = _in_order(self.pieces)
            totals.append(sum_on_host(np.pad(last, (0, ROW_CHUNK - len(last))))[0])
        return float(sum_on_host(np.array(totals))[0])


def _in_order(pieces: dict[int, np.ndarray]) -> np.ndarray:
    return np.concatenate([pieces[start] for start in sorted(pieces)])
