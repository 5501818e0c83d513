"""Cross-validate a pipeline that fills gaps from neighbours. It is plain scikit-learn.

Usage: imputation.py TABLE.npy. It prints the seconds of its work, and its answer.
"""

import json
import sys
import time

import numpy as np
from sklearn.impute import KNNImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TARGET = 4  # The delay on arrival.

start = time.perf_counter()
table = np.load(sys.argv[1])
X, y = np.delete(table, TARGET, axis=1), table[:, TARGET]
X[np.random.default_rng(0).random(X.shape) < 0.08] = np.nan
pipeline = make_pipeline(StandardScaler(), KNNImputer(), Ridge())
scores = cross_val_score(pipeline, X, y, cv=KFold(5, shuffle=True, random_state=0))
print(json.dumps([time.perf_counter() - start, [scores.mean()]]))
