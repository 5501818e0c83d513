"""Sparse matrices in the one form that the algorithms take."""

from typing import Any

import numpy as np
from scipy import sparse


def canonical(X: Any) -> sparse.csr_array | sparse.csr_matrix:
    """Return a SciPy matrix as CSR with rising columns and no entry twice. X stays as it is.

    Repeated entries add up as in ``toarray``: in their own dtype, and in the order of storage.
    """
    if X.format == "csr" and X.has_canonical_format:
        return X
    rows = X.tocsr(copy=True)
    rows.sum_duplicates()
    if X.format in ("csr", "csc", "coo", "bsr") and rows.nnz < X.nnz:
        entries = X.tocoo()
        places = entries.row.astype(np.int64) * X.shape[1] + entries.col
        rows.data[:] = 0
        np.add.at(rows.data, np.unique(places, return_inverse=True)[1], entries.data)
    return rows
