"""What the estimators share: how input is read, how a fit fails, and how they are pickled."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

FORMAT_VERSION = 1
_FORMAT_KEY = "_sklearn_gpu_format"

# For check_array. The device looks for NaN and infinity, in a pass that it makes anyway.
MATRIX_RULES: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "order": "C",
    "ensure_all_finite": False,
}


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Leave the estimator as it was if a fit fails, so that an earlier fit still works."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


class VersionedPickleMixin:
    """Adds a format version to pickles. An estimator's attributes are all host data."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {_FORMAT_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_FORMAT_KEY, FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version}, and this version of "
                f"sklearn_gpu reads formats up to {FORMAT_VERSION}. Upgrade sklearn_gpu."
            )
        vars(self).update(state)
