"""The metrics, as data. A new one is an entry in ``FORMULAS``."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..sources import Macros
from .quadratic import matrix_of, read_inverse, whitening_of

Parameters = Mapping[str, Any]  # scikit-learn's `metric_params`.


class Formula(NamedTuple):
    """A metric as OpenCL C expressions, of the type ``real``: a double, or a vector of them.

    Attributes
    ----------
    term : str
        What a feature contributes, from its values ``x`` and ``y``, and its weight ``w``.
    finish : str
        The distance, from ``total``, ``second`` and ``n_features``. With few features, it may
        read them as ``X(j)`` and ``Y(j)``.
    fold : str
        How two totals ``a`` and ``b`` combine.
    second_term : str
        What a feature contributes to the sum ``second``, if there is one.
    """

    term: str
    finish: str = "total"
    fold: str = "a + b"
    second_term: str = ""


FORMULAS = {
    "euclidean": Formula("(x - y) * (x - y)", "sqrt(total)"),
    "sqeuclidean": Formula("(x - y) * (x - y)"),
    "seuclidean": Formula("(x - y) * (x - y) / w", "sqrt(total)"),
    "manhattan": Formula("fabs(x - y)"),
    "chebyshev": Formula("w > 0 ? fabs(x - y) : (real)0", fold="a > b || a != a ? a : b"),
    "minkowski": Formula("w * POWER(fabs(x - y))", "ROOT(total)"),
    "canberra": Formula("x != y ? fabs(x - y) / (fabs(x) + fabs(y)) : (real)0"),
    "braycurtis": Formula(
        "fabs(x - y)", "second != 0.0 ? total / second : (real)0", second_term="fabs(x) + fabs(y)"
    ),
    "hamming": Formula("x != y ? (real)1 : (real)0", "total / (double)n_features"),
    "jaccard": Formula(
        "(x != 0.0) != (y != 0.0) ? (real)1 : (real)0",
        "second != 0.0 ? total / second : (real)0",
        second_term="x != 0.0 || y != 0.0 ? (real)1 : (real)0",
    ),
    "nan_euclidean": Formula(
        "x == x && y == y ? (x - y) * (x - y) : (real)0",
        "sqrt(total / second * (double)n_features)",
        second_term="x == x && y == y ? (real)1 : (real)0",
    ),
    "inner_product": Formula("x * y", "0.0 - total"),  # Never -0.
    "haversine": Formula(
        "(real)0",
        "arc_of(haversine(X(0) - Y(0)) + cos(X(0)) * cos(Y(0)) * haversine(X(1) - Y(1)))",
    ),
}

# Their keys are twice their distances: see direction.cl.
ANGULAR = "cosine", "correlation"

ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
NAMES = tuple(sorted([*FORMULAS, *ANGULAR, *ALIASES, "mahalanobis", "precomputed"]))

_WITH_STAND_INS = (
    "seuclidean",
    "mahalanobis",
    "minkowski",
    "haversine",
    "inner_product",
    "nan_euclidean",
)
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_LONGEST_PRODUCT = 8  # Whole powers up to this are products, which every device rounds alike.
_WEIGHT_RANGE = 2.0**100  # Beyond it or its inverse, a term's underflow could break a bound.


def padded(values: np.ndarray) -> np.ndarray:
    """Flatten a vector or a matrix, whose rows zeros fill up to whole eights."""
    return np.pad(np.atleast_2d(values), [(0, 0), (0, -values.shape[-1] % 8)]).ravel()


@dataclass(frozen=True)
class Metric:
    """A metric with its parameters. A search ranks rows by a *key*, which grows with distance.

    With `reports_keys`, it gives these for the distances, so that its results can be merged.
    """

    name: str
    p: float = 2.0
    weights: tuple[float, ...] | None = None
    reports_keys: bool = False
    matrix: bytes | None = field(default=None, repr=False)  # Mahalanobis' VI: see quadratic.py.

    @classmethod
    def named(cls, name: object, parameters: Parameters | None = None) -> "Metric":
        """Read scikit-learn's `metric` and `metric_params`, and refuse what no kernel runs."""
        if not isinstance(name, str) or name not in NAMES:
            raise ValueError(
                f"sklearn_gpu can't run the metric {name!r}. It runs {', '.join(NAMES)}."
            )
        name, unused = ALIASES.get(name, name), dict(parameters or {})
        p, weights = unused.pop("p", 2), unused.pop("w", None) if name == "minkowski" else None
        variances = unused.pop("V", None) if name in ("seuclidean", "mahalanobis") else None
        inverse = unused.pop("VI", None) if name == "mahalanobis" else None
        if name == "euclidean" and unused.pop("squared", False):
            name = "sqeuclidean"
        if unused := {key: value for key, value in unused.items() if value is not None}:
            raise ValueError(f"sklearn_gpu's {name} metric has no parameter {min(unused)!r}.")
        if name == "mahalanobis":
            return cls(name, matrix=read_inverse(inverse, variances))
        if name == "seuclidean":
            variances = np.asarray(np.nan if variances is None else variances, np.float64)
            if variances.ndim != 1 or not np.all((variances > 0) & np.isfinite(variances)):
                raise ValueError("seuclidean needs V, a vector of finite variances above 0.")
            return cls(name, weights=tuple(variances.tolist()))
        if name != "minkowski":
            return cls(name)
        if p is None or not p > 0:
            raise ValueError(f"p must be greater than 0. Got {p!r}.")
        if weights is None:
            return cls(_NAMED_POWERS[p]) if p in _NAMED_POWERS else cls(name, float(p))
        weights = np.asarray(weights, np.float64)
        if weights.ndim != 1 or not np.all((weights >= 0) & np.isfinite(weights)):
            raise ValueError("w must be a vector of finite weights, none of them negative.")
        return cls("chebyshev" if p == math.inf else name, float(p), tuple(weights.tolist()))

    def check_features(self, n_features: int) -> None:
        if self.name == "haversine" and n_features != 2:
            raise ValueError(f"Haversine distance only valid in 2 dimensions. Got {n_features}.")
        if self.matrix and (size := len(matrix_of(self.matrix))) != n_features:
            raise ValueError(
                f"V or VI must have a row for each of the {n_features} features. Got {size}."
            )
        if self.weights is not None and len(self.weights) != n_features:
            w = "V" if self.name == "seuclidean" else "w"
            raise ValueError(
                f"The size of {w} must match the number of features ({n_features}). "
                f"Currently len({w})={len(self.weights)}."
            )

    @property
    def is_signed(self) -> bool:
        """Whether keys and radii may be negative. Then they only rank rows."""
        return self.name == "inner_product"

    def check_is_distance(self, user: str) -> None:
        if self.is_signed:
            raise ValueError(
                f"{user} needs distances, and the metric {self.name!r} only ranks rows: it may be "
                "negative, and isn't 0 from a row to itself. Try metric='cosine'."
            )

    @property
    def directions(self) -> int:
        """What ``direction.cl`` compares: 0 for rows, 1 for their directions, 2 if centred."""
        return ANGULAR.index(self.name) + 1 if self.name in ANGULAR else 0

    @property
    def is_screened(self) -> bool:
        """Whether the key is the squared Euclidean distance between the rows' points."""
        return self.name in ("euclidean", "sqeuclidean", *ANGULAR)

    @property
    def allows_gaps(self) -> bool:
        """Whether rows may hold NaN. Two that share no other feature are at a distance of NaN."""
        return self.name == "nan_euclidean"

    @property
    def has_box_bound(self) -> bool:
        """Whether the nearest point of a box around rows' points bounds their keys."""
        is_plain = self.name in ("manhattan", "chebyshev") and not self.weights
        return is_plain or self.is_screened or self.walks_by_stand_ins

    @property
    def _has_usual_parameters(self) -> bool:
        if self.matrix:
            return whitening_of(self.matrix) is not None
        return all(not w or 1 / _WEIGHT_RANGE <= w <= _WEIGHT_RANGE for w in self.weights or ())

    @property
    def walks_by_stand_ins(self) -> bool:
        """Whether a tree holds the points of ``stand_ins``, and what it finds is re-scored."""
        has_them = self.name in ("haversine", "minkowski", "mahalanobis") or bool(self.weights)
        return has_them and self.p >= 1 and self._has_usual_parameters

    @property
    def has_euclidean_stand_ins(self) -> bool:
        """Whether a key bounds the Euclidean distance of such points, which screens search."""
        return self.name in _WITH_STAND_INS and self.p == 2 and self._has_usual_parameters

    @property
    def kernel_weights(self) -> np.ndarray:
        """What the formula reads beside the rows, if anything."""
        return padded(matrix_of(self.matrix)) if self.matrix else np.array(self.weights or ())

    @property
    def _is_product(self) -> bool:
        return self.p.is_integer() and self.p <= _LONGEST_PRODUCT

    @property
    def calls_functions(self) -> bool:
        """Whether it needs ``sin``, or ``pow`` for each feature, which are slow."""
        return self.name == "haversine" or (self.name == "minkowski" and not self._is_product)

    @property
    def of_keys(self) -> "Metric":
        """The metric whose distances are this one's keys."""
        if self.directions:
            return replace(self, reports_keys=True)
        return SQEUCLIDEAN if self.is_screened else self

    @property
    def distance_of_key(self) -> str:
        """The distance, as an expression of ``key``."""
        if self.reports_keys:
            return "key"
        if self.directions:  # Only a correlation that has no value has a key above 4.
            return "(key > 4.0 ? key * (double)NAN : key / 2.0)"
        return "sqrt(key)" if self.name == "euclidean" else "key"

    def distances_of(self, keys: np.ndarray) -> np.ndarray:
        """Turn keys into distances on the host, with the bits that a device gives."""
        if self.reports_keys:
            return keys
        if self.directions:
            return np.where(keys > 4, np.nan, keys / 2)
        return np.sqrt(keys) if self.name == "euclidean" else keys

    def euclidean_radii(self, radii: np.ndarray) -> np.ndarray:
        """Return Euclidean distances that no key within these radii lies beyond."""
        if self.directions:
            radii = np.where(radii < 2, 2 * np.minimum(radii, 2) + 1e-300, np.inf)
        with np.errstate(over="ignore", under="ignore"):
            return (radii if self.name == "euclidean" else np.sqrt(radii)) * (1 + 2.0**-50)

    def macros(self) -> Macros:
        """Return what ``pairwise_metric.cl`` needs."""
        name = "euclidean" if self.matrix else self.name  # That of its stand-ins.
        formula = Formula("x * y", self.distance_of_key) if self.directions else FORMULAS[name]
        macros = {
            "TERM": formula.term,
            "FINISH": formula.finish,
            "FOLD": formula.fold,
            "SECOND_TERM": formula.second_term or "(real)0",
            "HAS_SECOND": str(int(bool(formula.second_term))),
            "WEIGHT(j)": "1.0" if self.weights is None else "weights[j]",
        }
        if self.name == "minkowski":
            power = " * ".join(["(g)"] * int(self.p)) if self._is_product else "raised(g, p)"
            root = {1.0: "(t)", 2.0: "sqrt(t)"}.get(self.p, "raised(t, 1 / p)")
            macros |= {"POWER(g)": f"({power})", "ROOT(t)": root}
        return macros


EUCLIDEAN, SQEUCLIDEAN = Metric("euclidean"), Metric("sqeuclidean")
NAN_EUCLIDEAN = Metric("nan_euclidean")
