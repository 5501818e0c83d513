"""The plugin, which runs unchanged scikit-learn code on this package's kernels.

While it is on, a few of scikit-learn's methods are replaced in place. Estimators therefore stay
scikit-learn's own objects, and earlier imports, subclasses and pickles keep working. Each call to
a replaced method is *served* on the device or *falls back* to the method as it was.

- ``switch`` turns the ``hooks`` on and off.
- ``neighbors``, ``argmin``, ``distances``, ``kmeans``, ``silhouette``, ``imputer`` and ``workers``
  are the replacements.
- ``supported`` reads a search's arguments, and ``models`` searches a fitted estimator.
- ``routing`` runs a call one way or the other, as ``costs`` weighs its plan against stock.
- ``reporting`` keeps the record, and ``profile`` watches where the rest of the time goes.
- ``verification`` checks answers in float64.

Examples
--------
>>> from sklearn.cluster import DBSCAN
>>> from sklearn_gpu import engine
>>> with engine.enabled(force=True):
...     DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [5]])
array([ 0,  0, -1])
"""

from .kmeans_engine import KMeansEngine
from .reporting import Report, report
from .routing import FallbackError
from .switch import disable, enable, enabled, is_enabled
from .verification import VerificationError

__all__ = [
    "FallbackError",
    "KMeansEngine",
    "Report",
    "VerificationError",
    "disable",
    "enable",
    "enabled",
    "is_enabled",
    "report",
]
