"""What every backend offers."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from pcinterp.ops.affine import Affine
from pcinterp.ops.rows import Rows


class Ops(Protocol):
    """The ops that a fast path may call. :mod:`pcinterp.ops.plain` says what each one means.

    Example:
        >>> import torch
        >>> from pcinterp.ops import Affine, backend
        >>> ops = backend(torch.device("cpu"))
        >>> ops.linear(torch.tensor([[1.0, -2.0]]), Affine(torch.eye(2), torch.zeros(2), slope=0.0)).abs()
        tensor([[1., 0.]])
    """

    def linear(self, x: Tensor, layer: Affine) -> Tensor: ...

    def linear_pool(self, x: Tensor, layer: Affine, rows: Rows, with_mean: bool = False) -> Tensor: ...

    def transform(self, x: Tensor, matrices: Tensor, rows: Rows) -> Tensor: ...

    def gather_max(self, a: Tensor, b: Tensor, neighbours: Tensor, slope: float, out: Tensor) -> None: ...

    def group_max(
        self, source: Tensor, centre: Tensor, neighbours: Tensor, counts: Tensor, *layers: Affine, slope: float = 0.0
    ) -> Tensor: ...

    def group_mix(
        self, points: Tensor, centres: Tensor, terms: Tensor | None, neighbours: Tensor, mix: Tensor, *layers: Affine
    ) -> Tensor: ...

    def pair_weights(
        self,
        points: Tensor,
        density: Tensor,
        centres: Tensor,
        neighbours: Tensor,
        of_offset: Sequence[Affine],
        of_sparsity: Sequence[Affine],
        dtype: torch.dtype,
    ) -> Tensor: ...

    def nearest(self, x: Tensor, rows: Rows, query_rows: Tensor, queries: Rows, k: int) -> Tensor: ...

    def walk_nearest(
        self, order: Tensor, lists: Tensor, rows: Rows, present: Tensor, owner: Tensor, k: int
    ) -> Tensor: ...

    def farthest(self, rows: Rows, count: int, starts: Tensor | None = None) -> Tensor: ...

    def ball(self, rows: Rows, centres: Rows, radius: float, k: int) -> tuple[Tensor, Tensor]: ...

    def density(self, rows: Rows, bandwidth: float) -> Tensor: ...
