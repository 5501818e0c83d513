"""Mahalanobis' matrix: reading it, and factoring it with a bound on what the factor misses."""

from functools import lru_cache
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_NEGATIVE_SHARE = 1e-5  # Of the greatest eigenvalue. A singular matrix in float32 has less.
_GREATEST_ENTRY, _LEAST_SCALE = 2.0**200, 2.0**-100
_DEFINITE = 16  # Times the error, for an eigenvalue that the bound may divide by.


class Whitening(NamedTuple):
    """With ``z = (x - y) * scales``, ``|z @ factor|²`` is at most ``key² + error * |z|²``.

    `least` is 0 or, if the matrix is far from singular, at most ``key² / |z|²``.
    """

    scales: np.ndarray
    factor: np.ndarray
    error: float
    least: float


def matrix_of(values: bytes) -> np.ndarray:
    return np.frombuffer(values).reshape(isqrt(len(values) // 8), -1)


def _square(values: ArrayLike, name: str) -> np.ndarray:
    matrix = np.asarray(values, np.float64)
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1] or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be a square matrix of finite numbers.")
    return matrix


@lru_cache(maxsize=8)
def _inverted(values: bytes) -> bytes:
    try:
        return _square(np.linalg.inv(matrix_of(values)), "The inverse of V").tobytes()
    except np.linalg.LinAlgError:
        raise ValueError("V is singular. Pass VI=numpy.linalg.pinv(V) instead.") from None


@lru_cache(maxsize=8)
def _is_semidefinite(values: bytes) -> bool:
    halves = matrix_of(values) / 2
    eigenvalues = np.linalg.eigvalsh(halves + halves.T)
    return bool(eigenvalues[0] >= -_NEGATIVE_SHARE * eigenvalues[-1])


def read_inverse(inverse: ArrayLike | None, covariance: ArrayLike | None) -> bytes:
    """Return VI, or else the inverse of V, as bytes. Unlike a tuple, they keep their hash."""
    if inverse is not None:
        values = _square(inverse, "VI").tobytes()
    elif covariance is not None:
        values = _inverted(_square(covariance, "V").tobytes())
    else:
        raise ValueError("Must provide either V or VI for Mahalanobis distance.")
    if not _is_semidefinite(values):
        raise ValueError(
            "VI, or the inverse of V, must be positive semi-definite, or squared distances would "
            "be negative. If the covariance is singular, pass VI=numpy.linalg.pinv(V)."
        )
    return values


@lru_cache(maxsize=8)
def whitening_of(values: bytes) -> Whitening | None:
    """The error is measured, so that no result depends on LAPACK. None is for huge entries."""
    matrix = matrix_of(values)
    n_features, sizes = len(matrix), np.maximum(abs(matrix), abs(matrix.T))
    if (greatest := sizes.max()) > _GREATEST_ENTRY:
        return None
    with np.errstate(under="ignore"):
        # The second is greater only where the diagonal is rounding noise.
        scales = np.maximum(sizes.diagonal() ** 0.5, sizes.max(axis=1) / (greatest**0.5 or 1))
        scales = np.ldexp(1.0, np.frexp(np.maximum(scales, _LEAST_SCALE))[1])
        scaled = matrix / scales / scales[:, None]
        symmetric = (scaled + scaled.T) / 2
        eigenvalues, axes = np.linalg.eigh(symmetric)
        factor = axes * np.sqrt(np.maximum(eigenvalues, 0))
        rounding = (n_features + 8) * 2.0**-51 * (np.linalg.norm(scaled) + np.square(factor).sum())
        error = float(2 * np.linalg.norm(symmetric - factor @ factor.T) + rounding + 2.0**-200)
        are_orthogonal = np.linalg.norm(axes.T @ axes - np.eye(n_features)) < 0.25
    is_definite = are_orthogonal and eigenvalues[0] > _DEFINITE * error
    return Whitening(scales, factor, error, float(eigenvalues[0]) / 2 if is_definite else 0.0)
