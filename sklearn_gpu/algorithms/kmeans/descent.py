"""Steps of mini-batch k-means that are taken ahead, before the host has judged those before.

Between two steps the host may stop, or move a light centre. Both are rare. So the device keeps the
state after each step, and the host goes back to the one where it steps in.
"""

from collections.abc import Iterator
from functools import partial
from typing import Protocol, cast

import numpy as np

from ...kernels.basic.extent import checked_greatest
from ...kernels.basic.rows import take_rows
from ...kernels.codecs import Product
from ...kernels.kmeans.absorb import Means, make_absorb_kernel
from ...kernels.kmeans.assign import make_assign_kernel, make_own_distances_kernel
from ...kernels.screen.frame import Frame
from ...kernels.screen.screens import screen_of
from ...runtime import Tensor
from ...runtime.replay import Replayed
from ..plan import Plan
from .dataset import Dataset
from .minibatch import Centres, absorb, subset


class Descent(Protocol):
    def take(self, batches: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """Take a step for each row of row numbers. Yield the counts after it, and its inertia."""

    def centres(self, n_steps: int) -> Centres:
        """Return those after that many of the last steps."""

    def go_on_from(self, n_steps: int) -> None: ...
    def restart(self, centres: Centres, counts: np.ndarray) -> None: ...


class HostDescent:
    """The device only labels, a step at a time."""

    def __init__(self, data: Dataset, centres: Centres, counts: np.ndarray) -> None:
        self._data = data
        self.restart(centres, counts)

    def restart(self, centres: Centres, counts: np.ndarray) -> None:
        self._states = [(centres, counts)]

    def go_on_from(self, n_steps: int) -> None:
        self._states = [self._states[n_steps]]

    def centres(self, n_steps: int) -> Centres:
        return self._states[n_steps][0].copy()

    def take(self, batches: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        data = self._data
        for numbers in batches:
            centres, counts = self._states[-1][0], self._states[-1][1].copy()
            batch = subset(data.rows, numbers), np.ones(len(numbers))
            centres, inertia = absorb(*batch, centres, counts, data.device, data.planner.quiet())
            self._states.append((centres, counts))
            yield counts, inertia


class DeviceDescent:
    """Takes up to ``plan.n_at_once`` steps for each wait. The rows must stay on the device."""

    def __init__(self, data: Dataset, centres: np.ndarray, counts: np.ndarray, plan: Plan) -> None:
        budget, depth, size = data.budget, plan.n_at_once, plan.job.queries.n_rows
        rows, codec, dtype = data.rows.kept[0].rows, cast(Product, plan.codecs[0]), centres.dtype
        greatest = max(checked_greatest(centres, "init"), data.extent.greatest)
        frame = Frame.around(data.rows.sample(greatest))
        batch, labels = budget.empty((size, rows.shape[1]), dtype), budget.empty(size, "int32")
        pack_rows = codec.packer(batch.shape, dtype, frame, "panels", True, budget)
        pack_centres = codec.packer(centres.shape, dtype, frame, "tiles", True, budget)
        screen, n_changed = screen_of(codec.format, budget.device), budget.empty(1, "int32")
        assign = make_assign_kernel(centres.shape, dtype, dtype, screen, budget=budget)
        measure = make_own_distances_kernel(dtype, dtype, device=budget.device)
        absorb_rows = make_absorb_kernel(centres.shape, dtype, budget=budget)

        def step(numbers: Tensor, before: Means, after: Means, distances: Tensor) -> None:
            take_rows(rows, numbers, batch)
            assign(pack_rows(batch), pack_centres(before.centres), labels, n_changed)
            measure(batch, before.centres, labels, distances)
            absorb_rows(batch, labels, before, after)

        self._numbers = budget.empty((depth, size), "int32")
        # After each step, the counts and then its rows' squared distances: one copy brings all.
        self._found = found = budget.empty((depth + 1, len(centres) + size), "float64")
        history = budget.empty((depth + 1, *centres.shape), dtype)
        self._states = [Means(history[i], found[i, : len(centres)]) for i in range(depth + 1)]
        self._steps = [
            Replayed(
                partial(
                    step,
                    self._numbers[i],
                    self._states[i],
                    self._states[i + 1],
                    found[i + 1, -size:],
                )
            )
            for i in range(depth)
        ]
        self.restart(centres, counts)

    def restart(self, centres: np.ndarray, counts: np.ndarray) -> None:
        for tensor, values in zip(self._states[0], (centres, counts), strict=True):
            tensor.upload(values)

    def go_on_from(self, n_steps: int) -> None:
        for source, target in zip(self._states[n_steps], self._states[0], strict=True):
            source.copy_to(target)

    def centres(self, n_steps: int) -> np.ndarray:
        return self._states[n_steps].centres.numpy()

    def take(self, batches: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        n_steps, size = batches.shape
        self._numbers[:n_steps].upload(batches.astype(np.int32))
        for step in self._steps[:n_steps]:
            step()
        for found in self._found[1 : n_steps + 1].numpy():
            yield found[:-size].copy(), float(np.sum(found[-size:]))
