"""Lloyd's update for sparse rows, through exact sums in the columns that are in use."""

from ...runtime import Tensor
from ..basic.reduce import make_argmax_kernel, make_sum_kernel
from ..kmeans.update import Limbs
from ..tuning import groups_for, tuning_for
from .centres import ListedCentres
from .columns import WORD
from .program import RUNS, SparseSlice, groups_of, zeroed

_SHARERS = 8  # As in means.cl.


class SparseSums:
    """The clusters' sums, which start empty.

    Attributes
    ----------
    weights : Tensor
        Each cluster's weight as last weighed: ``weights[0] + weights[1]``.
    heaviest : Tensor
        The cluster whose mean the empty ones get.
    """

    def __init__(self, centres: ListedCentres, limbs: Limbs, directions: int) -> None:
        self._centres, self._limbs, self._directions = centres, limbs, directions
        budget, k = centres.budget, centres.n_centres
        self._sums = zeroed(budget.empty((k, centres.n_places + 1, limbs.n_limbs), "int64"))
        self._touched = zeroed(budget.empty((k, centres.columns.n_words), "int32"))
        self.weights = budget.empty((2, k), "float64")
        self.heaviest = zeroed(budget.empty((), "int64"))
        self._is_vector = tuning_for(budget.device).form == "vector"
        # Every group that lists means has a part, so their number must not grow later.
        self._n_listing = groups_of(centres.program, self._touched.size)
        each = limbs.n_limbs * RUNS["vector"] * WORD
        if self._is_vector:
            self._n_listing = min(self._n_listing, budget.rows_per_slice(self._n_listing, 8 * each))
        self._gathered = budget.empty(self._n_listing * each if self._is_vector else 1, "int64")

    def move_rows(
        self, rows: SparseSlice, weights: Tensor, labels: Tensor, counted: Tensor
    ) -> None:
        """Move rows from the sums of `counted` (none, if negative) to those of `labels`.

        The slice's part of `counted` then equals that of `labels`.
        """
        centres, limbs, device = self._centres, self._limbs, labels.device
        for part in rows.launches(20 * limbs.n_limbs * (rows.mean_stored + 1)):
            n_groups = groups_of(centres.program, _SHARERS * part.n_rows)
            if self._is_vector:  # Each reads all the labels.
                n_groups = groups_for(device, min(centres.n_centres, 2 * device.compute_units))
            centres.program.launch(
                "move_rows",
                n_groups,
                *(*part.arguments, centres.places, weights[part.start :], weights.strides[0]),
                *(2.0**limbs.marker_exponent, labels[part.start :], counted[part.start :]),
                *(self._sums, limbs.bottom, limbs.n_limbs, self._touched, centres.lists.lane_words),
            )
        labels[rows.start : rows.stop].copy_to(counted[rows.start : rows.stop])

    def weigh(self, n_empty: Tensor) -> None:
        """Total each cluster's weight, and add to `n_empty` the number that have none."""
        centres, k = self._centres, self._centres.n_centres
        arguments = self._sums, *self._limbs, centres.lists.lane_words, k, self.weights, n_empty
        centres.program.launch("weigh", groups_of(centres.program, k), *arguments)

    def find_heaviest(self) -> None:
        find = make_argmax_kernel(self._centres.n_centres, "f8", 0, device=self.weights.device)
        find(self.weights[0], out=self.heaviest)

    def move_centres(self, unless: Tensor, shift: Tensor) -> None:
        """If ``unless[0]`` is 0, move the centres to the means. Empty ones get the `heaviest`'s.

        `shift` gets their total squared shift, which is added in another order than a dense one.
        """
        centres, k = self._centres, self._centres.n_centres
        centres.turn()
        new, old = centres.lists, centres.previous
        choosing = self.weights, self.heaviest, unless, self._touched
        centres.for_each_word("mark_means", *choosing, old.bits, new.bits, new.lane_words, k)
        centres.rank()
        sums = self._sums, self._limbs.bottom, self._limbs.n_limbs, self._gathered
        centres.program.launch("list_means", self._n_listing, *choosing, *old[:2], *new, k, *sums)
        if self._directions:
            centres.measure()
            centres.for_each_word("scale_means", *old[:2], *new, k)
        centres.finish()
        add = make_sum_kernel(centres.shifts.shape, "float64", 0, device=shift.device)
        add(centres.shifts, out=shift)
