"""Find topics among embeddings of texts by HDBSCAN. It is plain scikit-learn.

Usage: topics.py EMBEDDINGS.npy. It prints the seconds of its work, and its answer.
"""

import json
import sys
import time

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize

start = time.perf_counter()
X = normalize(PCA(50, svd_solver="covariance_eigh").fit_transform(np.load(sys.argv[1])))
model = HDBSCAN(15, 5, cluster_selection_method="leaf", store_centers="centroid", copy=True).fit(X)
examples = pairwise_distances_argmin(model.centroids_, X) if len(model.centroids_) else []
print(json.dumps([time.perf_counter() - start, [len(examples), np.mean(model.labels_ >= 0)]]))
