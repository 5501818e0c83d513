"""A small estimator built from the toolkit: it labels a row with the class whose mean is nearest.

Run ``python examples/nearest_centroid.py``. It computes in float32, on the configured device.
"""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_gpu import Tensor, kernels

SLICE_ROWS = 4096

# One work-item adds up one feature of one class.
CLASS_MEANS = """
kernel void class_means(global const float* rows, global const int* codes, long n_rows,
                        long n_features, long n_classes, global float* means) {
    const long i = get_global_id(0);
    if (i >= n_classes * n_features) return;
    float sum = 0;
    long count = 0;
    for (long row = 0; row < n_rows; row++)
        if (codes[row] == i / n_features) sum += rows[row * n_features + i % n_features], count++;
    means[i] = sum / count;
}
"""


@kernels.custom_factory(CLASS_MEANS)
def make_class_means_kernel(shape, n_classes):
    n_rows, n_features = shape
    return kernels.Launch(
        n_items=n_classes * n_features,
        inputs={"rows": (shape, "float32"), "codes": (n_rows, "int32")},
        results={"means": ((n_classes, n_features), "float32")},
        constants={"n_rows": n_rows, "n_features": n_features, "n_classes": n_classes},
    )


class NearestCentroid(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        X, y = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        class_means = make_class_means_kernel(X.shape, len(self.classes_))
        means = class_means(Tensor.from_numpy(X), Tensor.from_numpy(codes.astype(np.int32)))
        self.centroids_ = means.numpy()  # On the host, so that the model pickles.
        return self

    def predict(self, X):
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)

        # Make the kernels, allocate, and then loop without allocating.
        shape = (min(SLICE_ROWS, len(X)), X.shape[1])
        distances = kernels.make_pairwise_distance_kernel(
            shape, self.centroids_.shape, "float32", "sqeuclidean", reuse_result_buffer=True
        )
        nearest = kernels.make_argmin_kernel(
            (shape[0], len(self.classes_)), "float32", 1, reuse_result_buffer=True
        )
        centroids, rows = Tensor.from_numpy(self.centroids_), Tensor.empty(shape, "float32")
        codes = np.empty(len(X), np.int64)
        for start in range(0, len(X), len(rows)):
            part = X[start : start + len(rows)]
            rows[: len(part)].upload(part)  # A short last slice leaves old rows after it.
            nearest(distances(rows, centroids))[: len(part)].download(codes[start:][: len(part)])
        return self.classes_[codes]


if __name__ == "__main__":
    scores = cross_val_score(NearestCentroid(), *load_digits(return_X_y=True))
    print(f"Accuracy on the digits: {scores.mean():.1%}")
