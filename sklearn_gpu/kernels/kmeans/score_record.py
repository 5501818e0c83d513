"""What a GPU's assignment does besides labelling, for rows that keep bounds."""

from dataclasses import replace
from typing import NamedTuple, Protocol

from ...runtime import Device, Tensor
from ..pacing import paced
from ..screen.pack import PackedRows


class ScoreRecord(NamedTuple):
    """Where an assignment leaves the scores from which bounds are made.

    Attributes
    ----------
    scores : Tensor
        Gets three float32 for each row: at most its least score, at least that score, and at most
        the score of every centre but its own.
    counts : Tensor
        Two int32 that the device has chosen: only so many of the rows meet so many of the centres.
        The latter are whole tiles, or all.
    origins : Tensor or None
        For packed rows that were gathered, their places among the rows as given.
    n_before : int
        Rows that `counts` includes, and that came before these.
    rescores : bool
        If not, a row whose label the screen can't prove gets any, or keeps its own.
    """

    scores: Tensor
    counts: Tensor
    origins: Tensor | None = None
    n_before: int = 0
    rescores: bool = True

    def after(self, start: int) -> "ScoreRecord":
        origins = None if self.origins is None else self.origins[start:]
        scores, n_before = self.scores[3 * start :], self.n_before + start
        return self._replace(scores=scores, origins=origins, n_before=n_before)


def sizing(record: ScoreRecord | None, stand_in: Tensor) -> tuple[bool, Tensor, int]:
    """Return the kernel arguments for a record's counts."""
    return (False, stand_in, 0) if record is None else (True, record.counts, record.n_before)


class Assign(Protocol):
    def __call__(
        self,
        rows: PackedRows,
        centres: PackedRows,
        labels: Tensor,
        n_changed: Tensor,
        record: ScoreRecord | None = None,
        n_measured: Tensor | None = None,
    ) -> None: ...


def in_parts(assign: Assign, step: int, device: Device) -> Assign:
    """Return an assignment that takes `step` rows, in whole panels, at a time."""

    def assign_all(
        rows: PackedRows,
        centres: PackedRows,
        labels: Tensor,
        n_changed: Tensor,
        record: ScoreRecord | None = None,
        n_measured: Tensor | None = None,
    ) -> None:
        for start in paced(device, range(0, len(labels), step)):
            part, own = rows.part(start, start + step), record and record.after(start)
            if own and own.origins is not None:  # They point among all the rows as given.
                part = replace(part, rows=rows.rows)
            assign(part, centres, labels[start : start + step], n_changed, own, n_measured)

    return assign_all


def optional(tensor: Tensor | None, stand_in: Tensor) -> tuple[bool, Tensor]:
    """Return the kernel arguments for a pointer that may be absent: whether it is there, and it."""
    return (False, stand_in) if tensor is None else (True, tensor)
