import pickle

import numpy as np
import pytest

from sklearn_gpu import CopyRegion, Tensor
from tests.tools import DTYPES, allocations_in, assert_equal, random, stat, strided, variant

VIEWS = {
    "T": lambda t: t.T,
    "transpose": lambda t: t.transpose(1, -1, 0),
    "transpose tuple": lambda t: t.transpose((2, 0, 1)),
    "rows": lambda t: t[1:3],
    "steps": lambda t: t[::2, ::-1, 5:0:-2],
    "integers": lambda t: t[-1, :, 2],
    "element": lambda t: t[1, 2, 3, ...],
    "ellipsis": lambda t: t[None, ..., 1, None],
    "nested": lambda t: t[1:].T[::-2][1],
    "empty": lambda t: t[:, 9:],
    "reshape": lambda t: t[2:].reshape((3, 20)),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (7,), (3, 4, 5)])
def test_round_trip(shape, dtype):
    array = random(shape, dtype)
    for given in (array, array.T, array.astype(array.dtype.newbyteorder(">"))):
        assert_equal(Tensor.from_numpy(given), given.astype(dtype))
    assert_equal(strided(array), array)
    assert_equal(pickle.loads(pickle.dumps(strided(array))), array)


@pytest.mark.parametrize("memory", ["device", "host"])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_read_and_write_as_numpy_does(view, memory):
    array, tensor = random((4, 5, 6)), Tensor.empty((4, 5, 6), "float32", memory=memory)
    tensor.upload(array)
    assert allocations_in(lambda: view(tensor)) == 0
    assert_equal(view(tensor), view(array))
    view(array)[...] = values = random(view(array).shape, seed=1)
    view(tensor).upload(values)
    assert_equal(tensor, array)


def test_broadcast_is_a_view_that_cannot_be_written():
    tensor = Tensor.from_numpy([[1], [2]])
    wide = tensor.broadcast_to((3, 2, 4))
    tensor.upload([5, 6])
    assert wide.strides == (0, 1, 0)
    assert_equal(wide, np.broadcast_to([[5], [6]], (3, 2, 4)))
    with pytest.raises(ValueError, match="broadcast"):
        wide.upload(np.zeros(24, int))


def test_strides_describe_the_layout():
    c, f = (Tensor.empty((4, 5, 6), "float64", order) for order in "CF")
    assert (c.strides, f.strides) == ((30, 6, 1), (1, 4, 20))
    views = [c, f, c.T, c[:, :2], f[:2], c.transpose(0, 2, 1), c[..., ::2]]
    assert [view.packed_dim for view in views] == [2, 0, 0, 2, 0, 1, None]
    assert [view.estimate_layout() for view in views] == ["C", "F", "F", "C", "F", None, None]


def test_host_memory_is_viewed_without_a_copy():
    before = stat("bytes_downloaded"), stat("bytes_uploaded")
    staging, tensor = Tensor.empty(5, "int64", memory="host"), Tensor.empty(5, "int64")
    view = staging.numpy()
    view[:] = range(5)
    staging.copy_to(tensor[::-1])
    tensor.copy_to(staging)
    assert np.shares_memory(view, staging.numpy())
    del staging
    Tensor.empty(5, "int64", memory="host").numpy()[:] = 9  # The view still owns its block.
    assert view.tolist() == [4, 3, 2, 1, 0]
    assert (stat("bytes_downloaded"), stat("bytes_uploaded")) == before


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda t: Tensor.empty(-1, "f4"), ValueError),
        (lambda t: Tensor.empty(1.5, "f4"), TypeError),
        (lambda t: Tensor.empty(1, "i2"), TypeError),
        (lambda t: Tensor.empty(1, None), TypeError),
        (lambda t: Tensor.empty(1, "f4", "K"), ValueError),
        (lambda t: Tensor.empty(1, "f4", memory="shared"), ValueError),
        (lambda t: t[2], IndexError),
        (lambda t: t[0, 0, 0], IndexError),
        (lambda t: t[[0]], TypeError),
        (lambda t: t.transpose(0, 0), ValueError),
        (lambda t: t.broadcast_to((2, 4)), ValueError),
        (lambda t: t.T.reshape(6), ValueError),
        (lambda t: t.upload(np.zeros(6)), TypeError),
        (lambda t: t.download([0] * 6), TypeError),
        (lambda t: t.download(np.broadcast_to(0, 6)), ValueError),
        (lambda t: t.copy_to(Tensor.empty(6, "f4")), TypeError),
        (lambda t: t.copy_to(np.zeros(6, "i4")), TypeError),
    ],
)
def test_misuse(misuse, error):
    with pytest.raises(error):
        misuse(Tensor.empty((2, 3), "int32"))


@pytest.fixture(params=["upload", "download", "copy_to", "other device"])
def way(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["contiguous", "strided"])
def copy(request, way):
    """Gives ``f(source, target, regions)``, which returns the target after a copy."""
    place = strided if request.param else Tensor.from_numpy
    order = "F" if request.param else "C"

    def run(source, target, regions):
        if way == "download":
            target = target.copy(order)
            place(source).download(target, regions)
        elif way == "upload":
            (target := place(target)).upload(source.copy(order), regions)
        else:
            elsewhere = Tensor.from_numpy(target, device=variant(name="another"))
            target = place(target) if way == "copy_to" else elsewhere
            place(source).copy_to(target, regions)
        return np.asarray(target).ravel().tolist()

    return run


SOURCE, TARGET = np.arange(1, 13).reshape(3, 4), np.zeros((2, 4), int)


def test_regions_count_elements(copy):
    regions = [CopyRegion(3, 1, 3), CopyRegion(11, 7, 1), CopyRegion(0, 0, 0)]
    assert copy(SOURCE, TARGET, regions) == [0, 4, 5, 6, 0, 0, 0, 12]
    assert copy(SOURCE, TARGET, CopyRegion(4, 0, 8)) == list(range(5, 13))
    assert copy(SOURCE, TARGET, []) == [0] * 8


@pytest.mark.parametrize(
    ("region", "expected"),
    [((10, 0, 5), [11, 12] + [0] * 6), ((0, 7, 2**70), [0] * 7 + [1]), ((40, 0, 1), [0] * 8)],
)
def test_region_past_the_end_is_clamped(copy, region, expected):
    with pytest.warns(UserWarning, match="clamped") as seen:
        assert copy(SOURCE, TARGET, [CopyRegion(*region)]) == expected
    assert [warning.filename for warning in seen] == [__file__]


@pytest.mark.parametrize("regions", [None, [(-1, 0, 1)], [(0, -1, 1)], [(0, 0, -1)]])
def test_negative_regions_and_unequal_sizes_are_refused(copy, regions):
    with pytest.raises(ValueError, match=r"negative|12 elements to 8"):
        copy(SOURCE, TARGET, regions)


def test_copy_within_one_tensor_may_overlap():
    tensor = Tensor.from_numpy(np.arange(5000))
    tensor[:-1].copy_to(tensor[1:])
    assert_equal(tensor, np.r_[0, :4999])


def test_a_host_tensor_copies_to_and_from_its_own_view():
    tensor = Tensor.empty(4, "float64", memory="host")
    view = tensor.numpy()
    view[:] = range(4)
    tensor[1:].upload(view[:-1])
    assert tensor.numpy().tolist() == [0, 0, 1, 2]
    tensor[1:].download(view[:-1])
    assert tensor.numpy().tolist() == [0, 1, 2, 2]


def test_integers_that_do_not_fit_are_refused():
    tensor, wide = Tensor.empty(2, "int32"), np.array([5, 2**40])
    tensor.upload(wide, (0, 1, 1))
    with pytest.raises(ValueError, match="does not fit int32"):
        tensor.upload(wide)
    with pytest.raises(ValueError, match="does not fit int32"):
        Tensor.from_numpy(wide).download(np.zeros(2, np.int32))
    with pytest.raises(TypeError, match="three integers"):
        tensor.upload(wide, [0, 1, 1])
    assert tensor.numpy()[1] == 5
