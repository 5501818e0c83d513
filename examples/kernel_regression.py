"""An estimator whose whole work is one reduction over pairs: Nadaraya and Watson's regression.

It predicts the average of all the targets, weighted by a Gaussian of their rows' distances. No
matrix of distances is ever held. Run ``python examples/kernel_regression.py``.
"""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_score
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_gpu import reduce_pairs

# A query keeps its least distance so far, and its sums of weights and of weighted targets. Weights
# are relative to the nearest row's, so they can't all vanish, however far away the query is.
INSERT = """
    if (distance < kept[0]) {
        const double shrink = exp(distance - kept[0]);
        kept[0] = distance, kept[1] *= shrink, kept[2] *= shrink;
    }
    const double weight = exp(kept[0] - distance);
    kept[1] += weight, kept[2] += weight * values[0];
"""


class KernelRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, bandwidth=1.0):
        self.bandwidth = bandwidth

    def fit(self, X, y):
        self.rows_, self.targets_ = validate_data(self, X, y, y_numeric=True, copy=True)
        return self

    def predict(self, X):
        check_is_fitted(self)
        X, unit = validate_data(self, X, reset=False), np.sqrt(2) * self.bandwidth
        start, rows = [np.inf, 0, 0], self.rows_ / unit
        kept = reduce_pairs(
            X / unit, rows, INSERT, start, values=self.targets_, metric="sqeuclidean"
        )
        return kept[:, 2] / kept[:, 1]


if __name__ == "__main__":
    scores = cross_val_score(KernelRegressor(bandwidth=0.05), *load_diabetes(return_X_y=True))
    print(f"R² on the diabetes data: {scores.mean():.2f}")
