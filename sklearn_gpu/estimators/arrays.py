"""Reading input from the host or from a device, and returning results to where it came from."""

from collections.abc import Container
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..algorithms.rows.csr import canonical
from ..algorithms.rows.matrix import Converted, Matrix, copied, is_mapped
from ..algorithms.rows.output import Array
from ..kernels.basic.convert import as_contiguous_floats, converted
from ..kernels.basic.pairwise import check_pair
from ..kernels.budget import Budget
from ..runtime import Device, Tensor, resolve_device
from ..runtime.exchange import (
    as_printed,
    device_for_results,
    device_of,
    dtype_name,
    in_library_of,
    library_of,
    view_bfloat16_on,
    view_on,
    with_shape,
)
from ..runtime.memory import memory_limit
from ..runtime.narrow import BFLOAT16, NARROW_ROWS, widened

# For check_array. The device looks for NaN and infinity, in a pass that it makes anyway.
MATRIX_RULES: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "order": "C",
    "ensure_all_finite": False,
}
_TENSOR_DTYPES = ("float32", "float64", "int32", "int64")
_NARROW_DTYPES = tuple(map(dtype_name, NARROW_ROWS))
_CSR_TYPES = sparse.csr_array, sparse.csr_matrix
_MOST_VALUES_CONVERTED_WHOLE = 2**22


class DeviceArray(Protocol):
    """A tensor, or an array of CuPy, PyTorch or dpnp."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


class Sparse(Protocol):
    """A SciPy sparse matrix or array, in any format."""

    def tocsr(self) -> object: ...


# What users pass: as targets, weights or radii, and as X. ArrayLike covers data frames and Dask.
ValuesLike: TypeAlias = ArrayLike | DeviceArray
MatrixLike: TypeAlias = ValuesLike | Sparse


def device_for(*arrays: object) -> Device:
    """Return the device that holds the first device array, else the configured one."""
    for array in arrays:
        if device := device_of(array):
            return device
    return resolve_device()


def is_narrow(X: Any) -> bool:
    """Tell whether an array, of any library, is dense and has a dtype that searches keep."""
    X = with_shape(X) if device_of(X) else X
    return not sparse.issparse(X) and dtype_name(X.dtype) in _NARROW_DTYPES


def is_held_as(array: Any, device: Device, shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Tell whether the device has an array as it is wanted, so that it needn't visit the host."""
    if device_of(array) != device:
        return False
    array = with_shape(array)
    return (tuple(array.shape), dtype_name(array.dtype)) == (shape, dtype_name(dtype))


def _view(array: Any, device: Device, narrow: bool = False) -> Tensor:
    """View a device array. Its library first widens any but the usual dtypes, or `narrow` ones."""
    array = with_shape(array)
    dtype = dtype_name(array.dtype)
    if dtype.startswith("complex"):
        raise ValueError(f"Complex data not supported. Got {dtype}.")
    if isinstance(array, Tensor):
        return array
    if narrow and dtype == "bfloat16":
        return view_bfloat16_on(device, array)
    if dtype not in _TENSOR_DTYPES and not (narrow and dtype in _NARROW_DTYPES):
        widen = getattr(array, "astype", None) or array.to
        array = widen(library_of(array).float64)
    return view_on(device, array)


def on_host(array: Any) -> Any:
    """Download a device array. Return anything else as it is."""
    if (device := device_of(array)) is None:
        return as_printed(array)
    array = with_shape(array)
    values = _view(array, device, narrow=True).numpy()
    if values.dtype == BFLOAT16:
        return widened(values).astype(np.float64)
    dtype = dtype_name(array.dtype)
    return values.astype(dtype, copy=False) if dtype in np.sctypeDict else values


def as_numbers_for(device: Device, array: Any, shapes: Container[tuple[int, ...]]) -> Array | None:
    """Return a plain host array of numbers as it is, and the device's own as contiguous float64.

    Return None for anything else, or another shape.
    """
    if type(array) is np.ndarray:
        are_numbers = array.dtype.kind in "biuf" and array.itemsize <= 8
        return array if are_numbers and array.shape in shapes else None
    if device_of(array) != device or tuple(with_shape(array).shape) not in shapes:
        return None
    floats = as_contiguous_floats(_view(array, device))
    return converted(floats, np.dtype("float64"), Budget.of(device))


def _is_converted_in_slices(X: Any, copy: bool) -> bool:
    """Tell whether a copy of X as C-ordered floats would be out of proportion."""
    is_array = isinstance(X, np.ndarray)
    if not is_array and not hasattr(X, "iloc"):
        return False
    if X.ndim != 2 or not (X.size > _MOST_VALUES_CONVERTED_WHOLE or memory_limit() or is_mapped(X)):
        return False
    dtype, *others = {X.dtype} if is_array else {*X.dtypes} or {None}
    if others or not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
        return False
    is_narrow = dtype.itemsize < 8 and dtype != np.float32
    return not copy or is_narrow or is_mapped(X)


def _check_size(X: object) -> None:
    """Refuse a matrix beyond the limits, before anything copies it."""
    if len(shape := getattr(X, "shape", ())) == 2:
        check_pair(shape, shape)


def _needs_no_checks(X: Any, dtypes: list, estimator: BaseEstimator | None, reset: bool) -> bool:
    """Tell whether scikit-learn would pass X as it is. Asking it is a sixth of a tiny fit."""
    is_dense = type(X) is np.ndarray and X.flags.c_contiguous
    if not (is_dense or type(X) in _CSR_TYPES) or X.ndim != 2 or 0 in X.shape:
        return False
    is_as_fitted = reset or getattr(estimator, "n_features_in_", X.shape[1]) == X.shape[1]
    return is_as_fitted and X.dtype in dtypes and not hasattr(estimator, "feature_names_in_")


def read_on_host(
    X: Any,
    estimator: BaseEstimator | None = None,
    reset: bool = False,
    copy: bool = False,
    narrow: bool = False,
) -> Matrix:
    """Like :func:`read_matrix`, for anything but a device array."""
    _check_size(X)
    if sparse.issparse(X) and X.ndim == 2:
        given, X = X, canonical(X)
        copy = copy and X is given
    dtypes = [*MATRIX_RULES["dtype"], *(NARROW_ROWS if narrow and not sparse.issparse(X) else ())]
    rules = MATRIX_RULES | {"copy": copy, "dtype": dtypes}
    if in_slices := _is_converted_in_slices(X, copy):
        copy = copy and not is_mapped(X)
        rules |= {"dtype": None, "order": "C" if copy else None, "copy": copy}
    if rules["copy"] and type(X) is np.ndarray and X.ndim == 2 and X.dtype in dtypes:
        X, rules["copy"] = copied(X, X.dtype), False
    if not rules["copy"] and _needs_no_checks(X, dtypes, estimator, reset):
        if estimator is not None and reset:
            estimator.n_features_in_ = X.shape[1]
        return X
    if estimator is None:
        X = check_array(X, input_name="X", **rules)
    else:
        X = validate_data(estimator, X, reset=reset, **rules)
    if not in_slices or (X.dtype in dtypes and X.flags.c_contiguous):
        return X
    return Converted(X, X.dtype if X.dtype in dtypes else None)


def booleans_as_bytes(X: Any) -> Any:
    """Return an array or a DataFrame of booleans as uint8, which an index keeps as it is."""
    if type(X) is np.ndarray:
        return X.view(np.uint8) if X.dtype == bool else X
    is_frame = hasattr(X, "iloc") and X.ndim == 2
    return X.astype(np.uint8) if is_frame and set(X.dtypes) == {np.dtype(bool)} else X


def as_array(X: MatrixLike | None) -> MatrixLike | None:
    """Return a matrix for code that can't take it in slices. A mapped file stays as it is."""
    if not isinstance(X, Converted):
        return X
    return X.source if is_mapped(X) else np.asarray(X)


def read_matrix(
    X: MatrixLike,
    estimator: BaseEstimator | None = None,
    reset: bool = False,
    copy: bool = False,
    narrow: bool = False,
) -> Matrix:
    """Return X as the algorithms take it. With an estimator, record or check its features.

    `copy` makes a host array the estimator's own. Mapped files and device arrays are read in place.
    With `narrow`, which only an index and its queries take, dense rows keep a narrow dtype.
    """
    if (device := device_of(X)) is None:
        return read_on_host(as_printed(X), estimator, reset, copy, narrow)
    _check_size(X)
    tensor = _view(X, device, narrow)
    if len(tensor.shape) != 2 or 0 in tensor.shape:
        raise ValueError(f"Expected a 2D array that is not empty. Got shape {tensor.shape}.")
    if estimator is not None and reset:  # validate_data would first look long for column names.
        estimator.n_features_in_ = tensor.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    elif estimator is not None and getattr(estimator, "n_features_in_", None) != tensor.shape[1]:
        validate_data(estimator, tensor, reset=False, skip_check_array=True)
    return as_contiguous_floats(tensor, narrow)


def read_stack(X: ValuesLike) -> Converted | Tensor:
    """Return matrices of one shape, along the first axis. Those on the host aren't copied."""
    stack: Any = with_shape(X) if (device := device_of(X)) else np.asarray(as_printed(X))
    if len(shape := tuple(stack.shape)) != 3 or 0 in shape:
        raise ValueError(
            "Expected a 3D array that is not empty, of shape (n_problems, n_rows, n_features). "
            f"Got shape {shape}."
        )
    check_pair(shape[1:], shape[1:])
    if device:
        return as_contiguous_floats(_view(stack, device))
    return Converted(check_array(stack, allow_nd=True, ensure_all_finite=False, input_name="X"))


def _is_in_host_memory(result: Array) -> bool:
    """Numbers per row are, if a GPU had no room for them."""
    return isinstance(result, Tensor) and result._memory.host_visible


def in_tensor_dtype(numbers: np.ndarray) -> np.ndarray:
    """Return numbers in a dtype that results on a device have."""
    if numbers.dtype.name in _TENSOR_DTYPES:
        return numbers.astype(numbers.dtype.name, copy=False)
    return numbers.astype(np.float32 if numbers.dtype.kind == "f" else np.int64)


def beside(example: object, result: Array) -> Any:
    """Return a tensor or an array where the example is: on the host, or in its own library."""
    if _is_in_host_memory(result):
        result = np.array(result)
    device = device_for_results(example)
    if device is None:
        return result.numpy() if isinstance(result, Tensor) else result
    if not isinstance(result, Tensor):
        if result.dtype.kind not in "biuf":  # Text labels have no place on a device.
            return result
        values = in_tensor_dtype(result)
        result = Budget.of(device).result(values.shape, values.dtype)
        result.upload(values)
    return in_library_of(example, result)
