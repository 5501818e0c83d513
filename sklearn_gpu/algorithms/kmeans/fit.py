"""The one k-means fit, with scikit-learn's rules for stopping and for the best of several runs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Protocol, Self, TypeVar

from ...runtime.progress import tracked

# The total squared shift at which a run stops. It is first asked for after an iteration.
Tolerance = Callable[[], float]


class Shift(Protocol):
    """The centres' total squared shift: a float, or what compares and prints as one."""

    def __le__(self, tol: float, /) -> bool: ...


class Steps(Protocol):
    """What the iteration asks of a run, wherever its rows are."""

    def assign(self, counts_rows: bool) -> None: ...
    def update(self, expects_empty: bool) -> Callable[[], tuple[int, int, Shift]]: ...
    def update_with_empty_clusters(self, n_empty: int) -> Callable[[], Shift]: ...
    def inertia(self) -> float: ...


class Finished(Protocol):
    """The outcome of a run, still where its rows are."""

    @property
    def inertia(self) -> float: ...
    @property
    def n_iter(self) -> int: ...
    def n_clusters_found(self) -> int: ...
    def against(self, best: Self) -> Callable[[], Self]:
        """Return what gives the :func:`better` run. It may be called much later."""


Outcome = TypeVar("Outcome", bound=Finished, covariant=True)
Compared = TypeVar("Compared", bound=Finished)


class Clusterer(Protocol[Outcome]):
    """Rows that can be clustered: on a device, or on a cluster."""

    def mean_variance(self) -> float:
        """Return the mean of the features' variances, without weights."""

    def cluster(self, initial: Any, iterate: Callable[[Steps], int]) -> Outcome:
        """Start a run from these centres, have it iterated, and return its outcome.

        They are an array or, for rows on one device, perhaps there, or a CSR matrix.
        """


def iterate(run: Steps, max_iter: int, tol: Tolerance, verbose: bool = False) -> int:
    """Go on until no label changes, or the centres' total squared shift is at most `tol`.

    Return the number of iterations.
    """
    expects_empty = False
    for iteration in tracked(range(max_iter), "K-means", "iterations"):
        if iteration == 0:
            run.assign(counts_rows=True)
        if verbose:
            print(f"Iteration {iteration}, inertia {run.inertia()}.")
        # Queued before the update's outcome is known, the assignment keeps a GPU busy. But an empty
        # cluster wastes it, and one tends to follow another.
        outcome, may_go_on = run.update(expects_empty), iteration < max_iter - 1
        if not expects_empty:
            run.assign(counts_rows=may_go_on)
        n_changed, n_empty, shift = outcome()
        if n_empty:
            shift_after_filling = run.update_with_empty_clusters(n_empty)
            run.assign(counts_rows=may_go_on)
            shift = shift_after_filling()
        elif expects_empty:
            run.assign(counts_rows=may_go_on)
        expects_empty = n_empty > 0
        if n_changed == 0 or shift <= tol():
            if verbose:
                within = f"center shift {shift} within tolerance {tol()}"
                reason = within if n_changed else "strict convergence"
                print(f"Converged at iteration {iteration}: {reason}.")
            break
    return iteration + 1


class Fit(Generic[Outcome]):
    """Runs of Lloyd's algorithm on some rows."""

    def __init__(
        self, rows: Clusterer[Outcome], max_iter: int, tol: Tolerance, verbose: bool = False
    ) -> None:
        self._rows, self._max_iter, self._tol, self._verbose = rows, max_iter, tol, verbose

    def run(self, initial: Any) -> Outcome:
        return self._rows.cluster(
            initial, lambda steps: iterate(steps, self._max_iter, self._tol, self._verbose)
        )

    def runs(self, starts: Iterable[Any]) -> Iterator[Outcome]:
        for initial in starts:
            if self._verbose:
                print("Initialization complete")
            yield self.run(initial)


def better(best: Compared, later: Compared, are_alike: Callable[[], bool]) -> Compared:
    """As in scikit-learn, a run that only renumbers the best one's clusters doesn't replace it."""
    return later if later.inertia < best.inertia and not are_alike() else best


def best_of(runs: Iterator[Outcome]) -> Outcome:
    """Return the first run of least inertia. A verdict is asked for only after the next run."""
    best, verdict = next(runs), None
    for later in runs:
        best = verdict() if verdict else best
        verdict = later.against(best)
    return verdict() if verdict else best
