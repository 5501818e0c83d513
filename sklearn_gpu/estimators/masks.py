"""Reading `where`, the mask of the fitted rows that a search may return."""

import numpy as np

from .arrays import ValuesLike, on_host


def read_mask(where: ValuesLike | None, n_rows: int, n_needed: int = 0) -> np.ndarray | None:
    """Return a boolean for each row, or None if none is masked."""
    if where is None:
        return None
    mask = np.asarray(on_host(where))
    if mask.dtype == object and all(isinstance(each, bool | np.bool_) for each in mask.flat):
        mask = mask.astype(bool)  # As pandas' nullable booleans come.
    if mask.dtype != bool:
        raise ValueError(
            f"where must be a boolean mask of the fitted rows. Got the dtype {mask.dtype}."
        )
    if mask.shape != (n_rows,):
        raise ValueError(
            f"where must have one value for each of the {n_rows} fitted rows. "
            f"Got shape {mask.shape}."
        )
    if (n_kept := np.count_nonzero(mask)) < n_needed:
        raise ValueError(
            f"where leaves {n_kept} of the fitted rows, fewer than the {n_needed} that are needed "
            "for n_neighbors."
        )
    return None if n_kept == n_rows else mask
