"""Comparing two tensors bit for bit."""

from ...runtime import Tensor
from ...runtime.program import WORD_TYPES
from ..budget import Budget
from ..sources import load_program
from ..tuning import groups_for

_FIRST_WORDS = 2**14


def are_equal(first: Tensor, second: Tensor, budget: Budget) -> bool:
    """Compare contiguous tensors of one shape and dtype. It stops early if their starts differ."""
    words = [tensor._reinterpret(f"i{tensor.dtype.itemsize}") for tensor in (first, second)]
    word_t = WORD_TYPES[first.dtype.itemsize]
    program = load_program(budget.device, "search/equal.cl", group_size=None, word_t=word_t)
    differ = budget.empty(1, "int32")
    differ._zero()
    for size in (min(_FIRST_WORDS, first.size), first.size):
        program.launch("compare", groups_for(budget.device, size, 4096), *words, size, differ)
        if differ.numpy()[0]:
            return False
    return True
