"""Forcing a layout of blocks on any rows, with axes and a frame that needn't suit them."""

from dataclasses import dataclass

import numpy as np

from sklearn_gpu.kernels.blocks.forms import FORMS
from sklearn_gpu.kernels.blocks.look import look_at
from sklearn_gpu.kernels.blocks.trial import runs
from sklearn_gpu.kernels.codecs import Blocks
from sklearn_gpu.runtime import resolve_device

BYTE_FORMS = {form.name: form for form in FORMS if runs(form, resolve_device())}


@dataclass(frozen=True, repr=False)
class AnyBlocks(Blocks):
    """Its axes are the sample's principal ones, or random ones if it is `careless`."""

    careless: bool = False

    def encoder(self, shape, dtype, sample, reuses, budget):
        look = look_at(lambda n: sample.rows[:n], shape, 1000, 2**20)
        noise = np.random.default_rng(0).normal(size=(shape[1], shape[1]))
        if self.head and self.careless:
            look = look._replace(axes=np.linalg.qr(noise)[0])
        elif self.head:
            look = look._replace(axes=np.linalg.svd(look.points)[2].T)
        return super().encoder(shape, dtype, sample._replace(look=look), reuses, budget)
