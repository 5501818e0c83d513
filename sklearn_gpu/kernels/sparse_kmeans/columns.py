"""Leaving out the columns that are zero throughout, while each other one keeps its lane."""

import numpy as np
from scipy import sparse

from ..tuning import ceil_div

WORD = 32  # As in lists.cl.


def used_columns(n_features: int, *column_lists: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that are listed."""
    is_used = np.zeros(n_features, bool)
    for columns in column_lists:
        is_used[columns] = True
    return is_used


class Columns:
    """The places that ``lists.cl`` gives to the columns of a mask, and to the leftover features.

    Attributes
    ----------
    places : ndarray
        For each column. It is 0 if that has none.
    of_places : ndarray
        The column at each place, or -1.
    """

    def __init__(self, is_used: np.ndarray) -> None:
        self.n_features, whole = len(is_used), len(is_used) // 8 * 8
        lanes = [8 * np.flatnonzero(is_used[lane:whole:8]) + lane for lane in range(8)]
        self.lane_words = max(1, ceil_div(max(map(len, lanes)), WORD))
        self.n_words = 8 * self.lane_words + 1
        self.places = np.zeros(self.n_features, np.int32)
        self.of_places = np.full(self.n_words * WORD, -1, np.int32)
        for lane, columns in enumerate([*lanes, np.arange(whole, self.n_features)]):
            start = lane * self.lane_words * WORD
            self.places[columns] = np.arange(start, start + len(columns))
            self.of_places[start : start + len(columns)] = columns

    def narrowed(self, rows: sparse.csr_array) -> np.ndarray:
        """Return the rows as dense ones of few columns, between which every key keeps its bits."""
        lanes, depths = np.divmod(self.places[rows.indices], self.lane_words * WORD)
        narrow = np.where(lanes < 8, 8 * depths + lanes, self.places[rows.indices])
        shape = rows.shape[0], len(self._of_narrow())
        return sparse.csr_array((rows.data, narrow, rows.indptr), shape).toarray()

    def widened(self, narrow: np.ndarray) -> sparse.csr_array:
        """Undo :meth:`narrowed`, for rows that are zero in the columns that it added."""
        rows, columns = np.nonzero(narrow)
        entries = narrow[rows, columns], (rows, self._of_narrow()[columns])
        return sparse.csr_array(entries, (len(narrow), self.n_features))

    def _of_narrow(self) -> np.ndarray:
        grouped, leftover = self.of_places[:-WORD], self.of_places[-WORD:]
        return np.r_[grouped.reshape(8, -1).T.ravel(), leftover[leftover >= 0]]
