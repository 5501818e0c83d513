"""Judge answers against float64 direct differences, computed by PyTorch. NaN never passes."""

import torch

from benchmark.checks import ROUNDING

SAMPLE = 512
_VALUES_AT_A_TIME = 2**28


class Truth:
    """The nearest rows of X, for an even sample of the queries. With `skips_own`, Q is X."""

    def __init__(
        self, X: torch.Tensor, Q: torch.Tensor, k: int, size: int = SAMPLE, skips_own: bool = False
    ) -> None:
        self.sample = slice(None, None, max(1, len(Q) // size))
        self.X, self.Q = X.double(), Q[self.sample].double()
        numbers, found = torch.arange(len(Q), device=Q.device)[self.sample], []
        step = max(1, _VALUES_AT_A_TIME // X.numel())
        for queries, own in zip(self.Q.split(step), numbers.split(step), strict=True):
            distances = torch.linalg.vector_norm(self.X - queries[:, None], dim=2)
            if skips_own:
                distances.scatter_(1, own[:, None], torch.inf)
            found.append(distances.sort(stable=True).indices[:, :k].clone())
        self.indices = torch.cat(found)

    def _distances(self, indices: torch.Tensor) -> torch.Tensor:
        return torch.linalg.vector_norm(self.X[indices] - self.Q[:, None], dim=2)

    def wrong_share(self, indices: torch.Tensor, strict: bool) -> float:
        """The share of queries with a wrong row. `strict` adds order, and ties between copies."""
        indices = indices[self.sample].long().reshape(self.indices.shape)
        right = (indices >= 0) & (indices < len(self.X))
        indices = indices * right
        found, expected = self._distances(indices), self._distances(self.indices)
        if strict:
            right &= (indices == self.indices) | (self.X[indices] != self.X[self.indices]).any(2)
        else:
            found = found.sort().values
        right &= (found - expected).abs() <= ROUNDING * expected
        distinct = (indices.sort().values.diff() != 0).all(1)
        return 1 - (right.all(1) & distinct).double().mean().item()
