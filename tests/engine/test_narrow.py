"""The plugin's index of narrow rows."""

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from sklearn_gpu import engine
from sklearn_gpu.engine import models
from tests.narrow import untidy
from tests.reference import assert_same, nearest, nearest_others


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_rows_stay_narrow(dtype, is_mapped, tmp_path):
    X, values = untidy(1100, 37, dtype)
    np.save(tmp_path / "rows.npy", X)
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r") if is_mapped else np.asfortranarray(X)
    with engine.enabled(force=True, strict=True, verify=True):
        model = NearestNeighbors().fit(rows)
        assert_same(model.kneighbors(X[:9]), nearest(values[:9], values, 5))
        assert_same(model.kneighbors(), nearest_others(values, 5))
        assert models._indexes.get(model)[1].X.dtype == dtype
