"""The marks that several test modules use."""

import pytest

from tests import hostile

every_form = pytest.mark.usefixtures("every_form")
both_dtypes = pytest.mark.parametrize("dtype", hostile.DTYPES)
