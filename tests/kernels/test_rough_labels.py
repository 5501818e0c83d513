"""Rough distances choose among the centres that scores leave, or hand them on to float64."""

import numpy as np
import pytest

from sklearn_gpu import KMeans
from tests.marks import every_form
from tests.reference import assert_same, nearest


@every_form
@pytest.mark.parametrize("scale", [1, 2.0**-70, 2.0**-62, 2.0**62, 2.0**66])
@pytest.mark.parametrize(("n_features", "n_centres"), [(5, 40), (27, 601), (132, 40)])
def test_near_ties_far_from_the_origin(n_features, n_centres, scale):
    """Squares of float32 underflow or overflow at these scales, for some pairs or for all."""
    rng = np.random.default_rng(0)
    offsets = 3000 * rng.normal(size=(2, n_features))
    centres = offsets[np.arange(n_centres) % 2] + rng.normal(size=(n_centres, n_features))
    centres[-3:] = centres[:3]
    centres = centres.astype("f4")
    own = rng.integers(n_centres, size=500)
    rivals = nearest(centres[own], centres, 2)[1][:, 1]
    shares = 0.5 + rng.normal(size=(500, 1)) * 10.0 ** -rng.integers(1, 9, (500, 1))
    X = scale * (shares * centres[own] + (1 - shares) * centres[rivals]).astype("f4")
    model = KMeans(2, max_iter=1).fit(X)
    model.cluster_centers_ = scale * centres
    expected = nearest(X, scale * centres, 1)[1][:, 0].astype("i4")
    assert_same(model.predict(X), expected)


@every_form
def test_gaps_that_float32_cannot_order():
    """Permuted centres are nearly equally far, and each adds its squares in another order."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=130).astype("f4")
    centres = np.array([rng.permutation(values) for _ in range(40)])
    X = (1e-7 * rng.normal(size=(300, 130))).astype("f4")
    model = KMeans(2, max_iter=1).fit(X)
    model.cluster_centers_ = centres
    assert_same(model.predict(X), nearest(X, centres, 1)[1][:, 0].astype("i4"))
