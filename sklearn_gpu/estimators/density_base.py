"""What DBSCAN and HDBSCAN share, in our classes and in the plugin."""

from typing import Any

from sklearn.base import BaseEstimator

from ..algorithms.plan import Facts, Job, Planner
from ..algorithms.plan.values import Task
from ..algorithms.rows import Storage
from ..kernels.basic.metrics import NAMES, Metric
from ..kernels.budget import Budget
from . import private
from .arrays import device_for
from .base import PlannedMixin, VersionedPickleMixin


class DensityMixin(PlannedMixin, VersionedPickleMixin, BaseEstimator):
    """The base of both estimators, before scikit-learn's own."""

    def _validate_params(self) -> None:
        """scikit-learn's refusal of an unknown metric would list its own."""
        if not isinstance(self.metric, str) or self.metric not in NAMES:
            raise private.invalid_parameter(
                f"The 'metric' parameter of {type(self).__name__} must be one of "
                f"{', '.join(NAMES)}. Got {self.metric!r} instead."
            )
        Metric(self.metric).check_is_distance(type(self).__name__)
        super()._validate_params()


def announce_precomputed(task: Task, model: Any, planner: Planner) -> None:
    """Log the plan of a fit to given distances, which leaves the device nothing to measure."""
    job = Job(task, Storage(len(model.labels_), model.n_features_in_), metric=Metric("precomputed"))
    planner.announce(planner.decide(job, Budget.of(device_for()), Facts(0)))
