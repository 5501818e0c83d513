"""Named, seeded data sets on which approximate distance arithmetic goes wrong."""

import numpy as np

DTYPES = ["float32", "float64"]
GENERATORS = {}


def make(name, n_rows, n_features, dtype="float64", seed=0):
    """The data set called ``name``, as a C-ordered array. The same arguments give the same bits."""
    dtype = np.dtype(dtype)
    with np.errstate(under="ignore"):
        X = GENERATORS[name](np.random.default_rng(seed), (n_rows, n_features), dtype)
        return np.ascontiguousarray(X, dtype)


def make_with_queries(name, n_rows, n_queries, n_features, dtype="float64", seed=0):
    """Rows, and queries of the same kind: half are held out, the rest are copies of rows."""
    n_held_out = (n_queries + 1) // 2
    both = make(name, n_rows + n_held_out, n_features, dtype, seed)
    rng = np.random.default_rng(seed + 1)
    held_out = rng.choice(len(both), n_held_out, replace=False)
    X = np.delete(both, held_out, axis=0)
    return X, np.vstack([both[held_out], X[rng.integers(n_rows, size=n_queries - n_held_out)]])


def largest(dtype):
    """The largest magnitude that the estimators accept."""
    return min(float(np.finfo(dtype).max), 1e150)


def _generator(function):
    GENERATORS[function.__name__] = function
    return function


def _any_magnitude(rng, shape, dtype):
    lowest = np.log2(float(np.finfo(dtype).smallest_subnormal))
    return 2.0 ** rng.uniform(lowest, np.log2(largest(dtype)) - 1, shape)


@_generator
def gaussian(rng, shape, dtype):
    return rng.normal(size=shape)


@_generator
def offset(rng, shape, dtype):
    """So far from the origin that the expanded square cancels completely."""
    return rng.normal(size=shape) + (1e5 if dtype == np.float32 else 1e12)


@_generator
def outliers(rng, shape, dtype):
    """A few rows that drag the mean and the scale far from the rest."""
    X = rng.normal(size=shape)
    for scale in (1e3, 1e8, 1e30):
        X[rng.integers(len(X))] *= scale
    return X.clip(-largest(dtype), largest(dtype))  # One of few rows may be drawn three times.


@_generator
def huge(rng, shape, dtype):
    """Up to the limit, with both signs: float32 differences overflow."""
    return rng.uniform(-1.1, 1.1, shape).clip(-1, 1) * largest(dtype)


@_generator
def tiny(rng, shape, dtype):
    """Squares underflow in float32, and are subnormal, with few bits, for float64."""
    return rng.normal(size=shape) * (1e-30 if dtype == np.float32 else 1e-161)


@_generator
def subnormal(rng, shape, dtype):
    """Flush-to-zero erases these. For float64 every square is 0, so all rows tie."""
    return rng.integers(-1000, 1000, shape) * float(np.finfo(dtype).smallest_subnormal)


@_generator
def mixed_rows(rng, shape, dtype):
    """Each row has a magnitude of its own, from the whole range."""
    return rng.uniform(-1, 1, shape) * _any_magnitude(rng, (shape[0], 1), dtype)


@_generator
def mixed_values(rng, shape, dtype):
    """Each value has a magnitude of its own, from the whole range."""
    return rng.uniform(-1, 1, shape) * _any_magnitude(rng, shape, dtype)


@_generator
def mixed_features(rng, shape, dtype):
    """A large two-valued feature hides the small ones that decide the order."""
    X = rng.normal(size=shape) * 1e-6
    X[:, 0] = rng.choice([-1e6, 1e6], len(X))
    return X


@_generator
def duplicates(rng, shape, dtype):
    """Five distinct rows, each many times over."""
    return rng.normal(size=(5, shape[1]))[rng.integers(5, size=shape[0])]


@_generator
def near_duplicates(rng, shape, dtype):
    """Three rows, each many times over, disturbed in their last bits."""
    rows = rng.normal(size=(3, shape[1]))[rng.integers(3, size=shape[0])]
    return rows * (1 + rng.integers(-4, 5, shape) * float(np.finfo(dtype).eps))


@_generator
def grid(rng, shape, dtype):
    """Small integers: distinct rows tie at nearly every distance."""
    return rng.integers(3, size=shape)


@_generator
def sphere(rng, shape, dtype):
    """Unit rows, and a tenth near the origin, from where the unit rows all but tie."""
    X = rng.normal(size=shape)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X[::10] *= 1e-9
    return X


@_generator
def sorted_rows(rng, shape, dtype):
    """On the way to a query, each row is nearer than all before it."""
    return np.sort(rng.normal(size=shape), axis=0)


@_generator
def far_blobs(rng, shape, dtype):
    """Tight blobs far apart: no single centring brings them all near the origin."""
    centers = rng.normal(size=(4, shape[1])) * 1e4
    return centers[rng.integers(4, size=shape[0])] + rng.normal(size=shape) * 1e-2


@_generator
def constant(rng, shape, dtype):
    return np.full(shape, 0.1)


@_generator
def zeros(rng, shape, dtype):
    return rng.choice([0.0, -0.0], shape)


NAMES = list(GENERATORS)


# The rest mislead bytes, or a head that was chosen from a sample.


def _flat(rng, shape):
    return rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))


@_generator
def rare_direction(rng, shape, dtype):
    """Rows lie in a plane, but for a few that a sample misses, which are near each other."""
    X = _flat(rng, shape)
    X[1::97] = 0.1 * X[1::97] + 50 * rng.normal(size=shape[1])
    return X


@_generator
def tail_only(rng, shape, dtype):
    """Rows share a few heads, far from the origin, and differ only beside them."""
    heads = 1e3 * _flat(rng, (40, shape[1]))
    return heads[rng.integers(40, size=shape[0])] + 1e-3 * rng.normal(size=shape)


@_generator
def saturating(rng, shape, dtype):
    """All of a row's codes are as large as can be, in a pair, a run or everywhere."""
    signs = rng.choice([-1.0, 1.0], (shape[0], 1)) * (1 + 1e-3 * rng.normal(size=shape))
    return signs * (np.arange(shape[1]) < rng.choice([2, 4, 8, 64, shape[1]], (shape[0], 1)))


@_generator
def halfway(rng, shape, dtype):
    """Rounding to bytes shortens every value, so that the errors of a product all add up."""
    X = rng.integers(2, size=(shape[0], 1)) + rng.uniform(0.45, 0.499, shape)
    X[:, 0] = 127
    return X * rng.integers(-1, 2, (shape[0], 1))


MISLEADING = list(GENERATORS)[len(NAMES) :]
