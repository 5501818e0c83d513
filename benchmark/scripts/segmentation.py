"""Segment a table by k-means, and choose k by silhouette. It is plain scikit-learn.

Usage: segmentation.py TABLE.npy. It prints the seconds of its work, and its answer.
"""

import json
import sys
import time

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler

start = time.perf_counter()
X = StandardScaler().fit_transform(np.load(sys.argv[1]))
scores = {}
for k in range(2, 11):
    labels = KMeans(k, n_init=3, random_state=0).fit_predict(X)
    scores[k] = silhouette_score(X, labels)
best = max(scores, key=scores.get)
print(json.dumps([time.perf_counter() - start, [best, scores[best]]]))
