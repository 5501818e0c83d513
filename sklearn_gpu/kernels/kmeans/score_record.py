"""What a GPU's assignment does besides labelling, for rows that keep bounds."""

from typing import NamedTuple, Protocol

from ...runtime import Tensor
from ..screen.pack import PackedRows


class ScoreRecord(NamedTuple):
    """Where an assignment leaves the scores from which bounds are made.

    Attributes
    ----------
    scores : Tensor
        Gets three float32 for each row: at most its least score, at least that score, and at most
        the score of every centre but its own.
    origins : Tensor or None
        For packed rows that were gathered, their places among the rows as given.
    """

    scores: Tensor
    origins: Tensor | None = None


class Assign(Protocol):
    def __call__(
        self,
        rows: PackedRows,
        centres: PackedRows,
        labels: Tensor,
        n_changed: Tensor,
        record: ScoreRecord | None = None,
    ) -> None: ...


def optional(tensor: Tensor | None, stand_in: Tensor) -> tuple[bool, Tensor]:
    """Return the kernel arguments for a pointer that may be absent: whether it is there, and it."""
    return (False, stand_in) if tensor is None else (True, tensor)
