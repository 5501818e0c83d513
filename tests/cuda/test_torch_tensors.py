"""What a PyTorch tensor can do that DLPack doesn't tell."""

import pickle

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu import KMeans, NearestNeighbors
from tests.reference import assert_same, nearest
from tests.tools import random

torch = pytest.importorskip("torch")

X, Q = random((5000, 130)), random((300, 130), seed=1)
REPLACEMENTS = {
    "half": lambda module: module.half(),
    "cpu": lambda module: module.cpu(),
    "data": lambda module: setattr(module.weight, "data", torch.zeros(X.shape, device="cuda")),
    "set": lambda module: module.weight.requires_grad_(False).set_(),
    "resize": lambda module: module.weight.requires_grad_(False).resize_(4 * len(X), X.shape[1]),
}


def on_gpu(array):
    return torch.from_numpy(array).cuda()


def overwrite_freed_memory():
    return [torch.full(X.shape, 7.0, device="cuda") for _ in range(8)]


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("replace", REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_a_model_keeps_the_values_of_its_fit(replace, is_frozen):
    module = torch.nn.Embedding.from_pretrained(on_gpu(X), freeze=is_frozen)
    model = NearestNeighbors().fit(module.weight)
    model.kneighbors(Q[:2])
    replace(module)
    _held = overwrite_freed_memory()
    for queries in (Q[:2], Q):
        assert_same(model.kneighbors(queries), nearest(queries, X, 5))
    assert_same(pickle.loads(pickle.dumps(model)).kneighbors(Q), nearest(Q, X, 5))


def test_a_view_keeps_its_values():
    module = torch.nn.Embedding.from_pretrained(on_gpu(X))
    view = sklearn_gpu.as_tensor(module.weight)
    module.half()
    _held = overwrite_freed_memory()
    np.testing.assert_array_equal(view.numpy(), X)


def test_storage_that_was_freed_in_place_is_refused():
    rows = on_gpu(X)
    model = NearestNeighbors().fit(rows)
    rows.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="storage has been freed"):
        model.kneighbors(Q)


def imaginary(values):
    return torch.complex(torch.zeros_like(values), -values).conj().imag


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("negated", [imaginary, lambda values: torch._neg_view(-values)])
def test_a_lazy_negation_counts(negated, device):
    def lazy(array):
        tensor = negated(torch.from_numpy(array).to(device))
        assert tensor.is_neg()
        return tensor

    def on_host(found):
        return tuple(torch.as_tensor(part).cpu().numpy() for part in found)

    model = NearestNeighbors().fit(lazy(X))
    model.kneighbors(on_gpu(Q[2:4]))  # The next queries are like these.
    for queries in (Q[:2], Q):
        assert_same(on_host(model.kneighbors(lazy(queries))), nearest(queries, X, 5))
    weights = np.abs(X[:, 0])
    models = [
        KMeans(4, init=put(X[:4]), max_iter=2).fit(put(X), sample_weight=put(weights))
        for put in (lazy, lambda array: torch.from_numpy(array).to(device))
    ]
    assert_same(*on_host([model.cluster_centers_ for model in models]))


def test_a_view_of_a_lazy_negation_cannot_be_written():
    view = sklearn_gpu.as_tensor(imaginary(on_gpu(X)))
    np.testing.assert_array_equal(view.numpy(), X)
    assert view.read_only
