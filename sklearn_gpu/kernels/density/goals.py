"""The goals, with the tensors in which they keep what they find."""

from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ..basic.metrics import Metric
from ..budget import Budget
from ..sources import Macros, load_program
from ..tuning import groups_for

_ROWS_PER_GROUP = 2048


def placed(values: np.ndarray, budget: Budget) -> Tensor:
    """Copy a few numbers for each row to the device's own memory, where atomics work."""
    tensor = budget.result(values.shape, values.dtype)
    tensor.upload(values)
    return tensor


def launch_each(program: Program, kernel: str, n_rows: int, *arguments: Tensor | float) -> None:
    program.launch(kernel, groups_for(program.device, n_rows, _ROWS_PER_GROUP), *arguments)


class Forest(NamedTuple):
    """Disjoint sets of rows. `components` has each row's root, as of the last :meth:`rename`."""

    components: Tensor
    parents: Tensor

    @classmethod
    def of(cls, is_member: np.ndarray, budget: Budget) -> "Forest":
        """Give each member a set of its own. The other rows have the component -1."""
        rows = np.arange(len(is_member), dtype=np.int32)
        return cls(placed(np.where(is_member, rows, -1), budget), placed(rows, budget))

    def rename(self) -> None:
        n_rows = len(self.parents)
        program = _forest_program(self.parents.device)
        launch_each(program, "name_components", n_rows, self.parents, n_rows, self.components)


def _forest_program(device: Device) -> Program:
    return load_program(device, "density/forest.cl", group_size=None)


def edge_macros(metric: Metric) -> Macros:
    squared = "distance * distance" if metric.name == "euclidean" else "distance"
    return {
        "DISTANCE_OF_KEY": metric.distance_of_key,
        "KEY_OF_DISTANCE": "2 * distance" if metric.directions else squared,
    }


class Kind(NamedTuple):
    """A goal's source file. Only ``lightest`` has a metric, which turns its keys into distances."""

    name: str
    metric: Metric | None = None

    @property
    def sources(self) -> list[str]:
        names = "forest", "goal", *(["edges"] if self.metric else []), self.name
        return [f"density/{name}.cl" for name in names]

    def macros(self) -> Macros:
        return edge_macros(self.metric) if self.metric else {}

    @property
    def may_revisit(self) -> bool:
        """Whether a pair that is visited twice does no harm."""
        return self.name != "count"

    @property
    def tightens(self) -> bool:
        """Whether a query's limit falls as it visits."""
        return self.name == "lightest"

    @property
    def skips_own_component(self) -> bool:
        return self.name in ("link", "lightest")


class Goal(NamedTuple):
    """The struct of ``goal.cl``. The kind's own file says what the last four are."""

    kind: Kind
    forest: Forest
    given: Tensor
    kept: Tensor
    setting: float
    quota: int = 0

    @property
    def arguments(self) -> tuple[Tensor | float, ...]:
        return *self.forest, self.given, self.kept, self.setting, self.quota


COUNT, LINK, BORDER = Kind("count"), Kind("link"), Kind("border")
