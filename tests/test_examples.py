import runpy

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestCentroid

from examples import nearest_centroid
from tests.tools import allocations_in


def test_nearest_centroid_agrees_with_scikit_learn(every_form, monkeypatch):
    X, y = load_digits(return_X_y=True)
    X, y = X[:, 1:30], np.array(list("abcdefghij"))[y]
    monkeypatch.setattr(nearest_centroid, "SLICE_ROWS", 500)
    ours, stock = nearest_centroid.NearestCentroid().fit(X, y), NearestCentroid().fit(X, y)
    np.testing.assert_allclose(ours.centroids_, stock.centroids_, rtol=1e-6)
    np.testing.assert_array_equal(ours.predict(X), stock.predict(X))
    assert allocations_in(lambda: ours.predict(X)) == 2


def test_nearest_centroid_runs_as_a_script(capsys):
    runpy.run_path(nearest_centroid.__file__, run_name="__main__")
    assert "Accuracy on the digits: 8" in capsys.readouterr().out
