"""Bringing a tensor into the form that the algorithms take."""

from ...runtime import Tensor
from ..sources import load_program
from ..tuning import groups_for


def as_contiguous_floats(tensor: Tensor) -> Tensor:
    """Return the tensor itself if it will do, else a contiguous copy. Integers become float64."""
    device = tensor.device
    if not tensor.is_contiguous:
        strided, tensor = tensor, Tensor.empty(tensor.shape, tensor.dtype, device=device)
        strided.copy_to(tensor)
    if tensor.dtype.kind == "f":
        return tensor
    if not device.has_float64:
        return Tensor.from_numpy(tensor.numpy().astype("float64", "C"), device=device)
    floats = Tensor.empty(tensor.shape, "float64", device=device)
    program = load_program(device, "basic/convert.cl", group_size=None, value_t=tensor.dtype)
    program.launch(
        "to_float64", groups_for(device, tensor.size, 16384), tensor, tensor.size, floats
    )
    return floats
