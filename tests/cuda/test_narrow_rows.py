"""The assignment of rows of up to 32 features, whose scores compare as integers."""

import numpy as np
import pytest

from sklearn_gpu import KMeans
from tests import hostile
from tests.reference import nearest

pytestmark = pytest.mark.usefixtures("in_turn")

both_step_counts = pytest.mark.parametrize("n_features", [1, 16, 17, 32])


def assert_exact_labels(X, centres):
    """Up to 128 centres are ranked in one part, which the narrow kernel needs."""
    assert len(centres) <= 128
    model = KMeans(1, max_iter=1).fit(np.zeros_like(X[:2]))
    model.cluster_centers_ = centres
    np.testing.assert_array_equal(model.predict(X), nearest(X, centres, 1)[1][:, 0])


@both_step_counts
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_hostile_rows_and_centres(n_features, dtype):
    for name in hostile.NAMES:
        for n_centres in (1, 2, 33, 128):
            centres, X = hostile.make_with_queries(name, n_centres, 301, n_features, dtype)
            assert_exact_labels(X, centres)


@both_step_counts
@pytest.mark.parametrize("factor", [1, 6, 1e-6], ids=["plain", "discounted", "two units"])
def test_rows_of_every_length(n_features, factor):
    rng = np.random.default_rng(0)
    half = rng.standard_normal((50, n_features))
    half[:2] *= factor
    # The median is 0, where two centres tie with nothing but the offset in tensor cores' sums.
    centres = np.vstack([half, -half, np.zeros((2, n_features))])
    # The offset is least beside a centre's score for rows that point at it, from any distance.
    lengths = np.concatenate([[0], 2.0 ** np.arange(-110, 30, 3), np.linspace(0.4, 1.6, 25)])
    X = (lengths[:, None, None] * centres).reshape(-1, n_features)
    assert_exact_labels(X, centres)


@both_step_counts
def test_ties_between_any_two_places(n_features):
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((70, n_features))
    first, second = centres[np.array(np.triu_indices(len(centres), 1))]
    shares = 0.5 + rng.standard_normal((len(first), 1)) * 10.0 ** -rng.integers(
        2, 17, (len(first), 1)
    )
    assert_exact_labels(shares * first + (1 - shares) * second, centres)
