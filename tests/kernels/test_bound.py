"""Each step of the proof in docs/exactness.md, against the errors that the device really makes."""

from types import SimpleNamespace

import numpy as np
import pytest

from sklearn_gpu import Tensor, config_context
from sklearn_gpu.kernels.basic.direction import KEY_SOURCES
from sklearn_gpu.kernels.screen.frame import Frame
from sklearn_gpu.kernels.screen.pack import make_pack_kernel
from sklearn_gpu.kernels.screen.screens import screen_for, searched_screen
from sklearn_gpu.kernels.search.lists import CandidateLists
from sklearn_gpu.kernels.sources import load_program
from sklearn_gpu.runtime import resolve_device
from tests import hostile
from tests.conftest import FORMS
from tests.plans import (
    budget,
    in_slices,
)
from tests.reference import squared_distances

N_ROWS, N_QUERIES = 300, 20
EPSILON, ALPHA, ETA = 3 * 2.0**-24, 2.0**-48, 2.0**-100


SCREENS = {
    (form, screen.format.name): screen
    for form, device in FORMS.items()
    for screen in (screen_for(device), searched_screen(device, 1))
}


@pytest.fixture(params=SCREENS, ids="-".join)
def screen(request):
    with config_context(device=FORMS[request.param[0]]):
        yield SCREENS[request.param]


def stored_rows(packed):
    """Decode what the screen reads, without help from the kernels."""
    words, (n_rows, n_features) = packed.words.numpy(), packed.rows.shape
    n_panels, n_words, panel_rows = words.shape
    run = 4 if packed.screen.form == "tensor" else 1
    by_row = words.reshape(n_panels, n_words // run, panel_rows, run).transpose(0, 2, 1, 3)
    code = packed.screen.format.name.split()[0]
    codes = np.ascontiguousarray(by_row).reshape(-1, n_words).view(code)[:n_rows, :n_features]
    return codes.astype(np.float64) * packed.units.numpy()[:n_rows, None]


class Screening:
    """The score of every pair, from the real kernels."""

    def __init__(self, X, Q, screen):
        self.X, self.Q, self.device, self.screen = X, Q, resolve_device(), screen
        self.frame = Frame.around(
            in_slices(X, 1).sample(float(max(np.abs(X).max(), np.abs(Q).max())))
        )
        self.rows, self.queries = self.pack(X, "panels"), self.pack(Q, "tiles")
        n_padded = len(self.queries.norms)
        limits = np.where(np.arange(n_padded) < len(Q), np.inf, -np.inf).astype(np.float32)
        self.lists = SimpleNamespace(
            limits=Tensor.from_numpy(limits),
            counts=Tensor.from_numpy(np.zeros(n_padded, np.int32)),
            scores=Tensor.empty((len(Q), len(X)), "float32"),
            positions=Tensor.empty((len(Q), len(X)), "int32"),
        )
        lists = CandidateLists(Q.shape, Q.dtype, len(X), self.screen, budget())
        lists.fill(self.lists, self.queries, self.rows)
        assert (self.lists.counts.numpy()[: len(Q)] == len(X)).all()
        order = np.argsort(self.lists.positions.numpy(), axis=1)
        self.scores = np.take_along_axis(self.lists.scores.numpy(), order, 1).astype(np.float64)

    def pack(self, rows, role):
        pack = make_pack_kernel(rows.shape, rows.dtype, self.screen, role, budget=budget())
        return pack(Tensor.from_numpy(rows), self.frame)

    def score_errors(self):
        """Return each pair's error, and what inequality (1) allows."""
        q, y = stored_rows(self.queries), stored_rows(self.rows)
        a, b = np.linalg.norm(q, axis=1)[:, None], np.linalg.norm(y, axis=1)
        allowed = EPSILON * b**2 + 2 * self.screen.format.dot_error(q.shape[1]) * a * b + ETA
        return np.abs(self.scores - ((y * y).sum(axis=1) - 2 * q @ y.T)), allowed

    def limits(self, k):
        paths = (*KEY_SOURCES, "basic/team_distance.cl", "screen/bound.cl")
        types = {"x_t": self.X.dtype, "y_t": self.X.dtype, "DIRECTIONS": 0}
        program = load_program(self.device, *paths, "search/certify.cl", **types, BOUND_LANES=1)
        program.launch(
            *("certify", 1, self.queries.norms, self.queries.residuals, *self.Q.shape, k),
            *(*self.rows.errors, *vars(self.lists).values(), len(self.X)),
        )
        return self.lists.limits.numpy()[: len(self.Q), None]


@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize(
    ("dtype", "n_features"), [("float32", 3), ("float32", 200), ("float64", 41)]
)
def test_no_error_exceeds_its_bound(screen, name, dtype, n_features):
    X, Q = hostile.make_with_queries(name, N_ROWS, N_QUERIES, n_features, dtype)
    found = Screening(X, Q, screen)

    stored = stored_rows(found.rows)
    lengths = np.linalg.norm(stored, axis=1)
    moved = np.linalg.norm((X - found.frame.origin.numpy()) * found.frame.scale - stored, axis=1)
    ratio, greatest_norm = found.rows.extremes.numpy().astype(np.float64)
    assert (moved <= found.rows.residuals.numpy()[:N_ROWS]).all()
    assert (moved <= ratio * lengths + ALPHA).all()
    assert ratio <= found.screen.format.worst_residual_ratio(n_features)
    assert lengths.max() ** 2 <= greatest_norm * (1 + 2.0**-23)

    errors, allowed = found.score_errors()
    assert (errors <= allowed).all()

    distances = squared_distances(Q, X)
    for k in (40, 7, 1):
        lowest = np.argsort(found.scores, axis=1)[:, :k]
        as_near = distances <= np.take_along_axis(distances, lowest, 1).max(axis=1, keepdims=True)
        assert (found.scores <= found.limits(k))[as_near].all()


@pytest.mark.parametrize("n_features", [16, 1024])
def test_products_of_one_sign_do_not_pile_up_more_error(screen, n_features):
    """Truncation errs one way, and most when a large term comes before many small ones."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0.9, 1, (N_ROWS, n_features)) * 2.0 ** -rng.integers(0, 14, (N_ROWS, 1))
    X[:, 0] = 1
    X[1::2] *= -1
    X[:40] = 0  # The median, and so the origin.
    errors, allowed = Screening(X, X[40::13], screen).score_errors()
    assert (errors <= allowed).all()
    assert (errors / allowed).max() > 0.01


def test_the_limits_are_tight_enough_to_be_useful(screen):
    X, Q = hostile.make_with_queries("gaussian", N_ROWS, N_QUERIES, 64, "float32")
    X[5] *= 1e6
    found = Screening(X, Q, screen)
    assert 10 <= (found.scores <= found.limits(10)).sum(axis=1).mean() < 11.5
