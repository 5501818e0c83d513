"""An index's codes, made when a plan reads them, and the look at a sample that plans ask for."""

import math
import threading
from collections.abc import Callable

from ...kernels.basic.metrics import Metric
from ...kernels.blocks.look import Look, Structure
from ...kernels.blocks.trial import fastest_form
from ...kernels.codecs import Blocks, Codec
from ...kernels.islands.look import has_islands
from ...kernels.screen.screens import screen_for
from ...runtime import Tensor
from ..plan import Facts, Plan
from ..rows import Rows
from .replay import Recordings

_QUERIES_TO_LOOK = 64  # On a CPU, where fewer can't pay for blocks.
_GROWTH = 4  # Of the queries so far, between two looks.


class LazyCodes:
    """The rows with one ladder's codes at a time, and the searches that were recorded on those."""

    def __init__(self, rows: Rows, metric: Metric, facts: Facts, looks: bool) -> None:
        self._bare = self._coded = rows
        self._directions, self._facts = metric.directions, facts
        self._encoders: dict[Codec, Callable[[Tensor], object]] = {}
        self._look: Look | None = None
        self._is_vector = screen_for(rows.device).form == "vector"
        self._n_queries, self._next_look = (
            0,
            _QUERIES_TO_LOOK * self._is_vector if looks else math.inf,
        )
        self._lock = threading.Lock()
        self.recordings = Recordings(rows.budget)

    def count(self, n_queries: int) -> None:
        self._n_queries += n_queries

    @property
    def is_look_due(self) -> bool:
        return self._n_queries >= self._next_look

    @property
    def facts(self) -> Facts:
        return self._facts._replace(is_look_due=True) if self.is_look_due else self._facts

    def look(self) -> None:
        with self._lock:
            if not self.is_look_due:  # Another thread has just looked.
                return
            facts, n_expected = self._facts, self._n_queries
            if self._is_vector:
                form, self._look = (
                    fastest_form(self._bare.device),
                    self._bare.look(n_expected, self._directions),
                )
                facts = facts._replace(structure=self._look.structure, byte_form=form)
            else:
                sample = self._bare.sample(facts.greatest, self._directions)
                is_clustered = has_islands(sample.rows, sample.greatest)
                facts = facts._replace(structure=Structure(is_clustered=is_clustered))
            self._facts = facts._replace(n_expected=n_expected)
            looks_again = self._is_vector and _GROWTH * n_expected <= self._bare.shape[0]
            self._next_look = _GROWTH * n_expected if looks_again else math.inf

    def _encoder(self, codec: Codec) -> Callable[[Tensor], object]:
        rows = self._bare
        if codec in self._encoders:
            return self._encoders[codec]
        sample = rows.sample(self._facts.greatest, self._directions)
        if isinstance(codec, Blocks):
            sample = sample._replace(
                look=self._look or rows.look(self._facts.n_expected, self._directions)
            )
        return codec.encoder(rows.slice_shape, rows.dtype, sample, not rows.kept, rows.budget)

    def _holds(self, rows: Rows, codecs: list[Codec]) -> bool:
        return bool(rows.kept) and all(codec in rows.kept[0].codes for codec in codecs)

    def _drop(self) -> None:
        self._coded, self.recordings = self._bare, Recordings(self._bare.budget)
        self._facts = self._facts._replace(holds_blocks=None)

    def make_way(self) -> None:
        """Free the codes of rows that stay. The next plan that reads any has them made again."""
        with self._lock:
            self._drop()

    def rows(self, plan: Plan) -> Rows:
        """Return the rows with the codes that the plan reads. Rows that stay keep them."""
        codecs = [codec for codec in plan.codecs if codec.encodes]
        if self._holds(rows := self._coded, codecs):
            return rows
        del rows
        with self._lock:
            if self._holds(self._coded, codecs):
                return self._coded
            if self._bare.kept:  # The old codes go first.
                self._drop()
            self._encoders = {codec: self._encoder(codec) for codec in codecs}
            self._coded, self._look = self._bare.encoded(self._encoders), None
            holds_blocks = any(isinstance(codec, Blocks) for codec in codecs)
            self._facts = self._facts._replace(holds_blocks=holds_blocks)
            return self._coded
