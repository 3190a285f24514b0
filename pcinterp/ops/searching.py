"""The searches of a backbone's own forward pass, which has no preflight and no next route behind it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pcinterp.compiling import give_up
from pcinterp.errors import ran_out_of_memory
from pcinterp.ops import plain
from pcinterp.ops.backends import backend, backend_name
from pcinterp.ops.rows import Rows
from pcinterp.ops.tuning import trusted, under_check


def _safely(
    op: str, rows: Rows, sizes: tuple[int, ...], arguments: tuple[Any, ...], figures: Callable[..., Any]
) -> Any:
    """Run ``op`` on the fastest backend, or for good on the plain one if that throws or gives other ``figures``.

    Triton compiles a kernel for the user's card and each of its ``sizes``, so the first call of each is compared.
    """
    device = rows.points.device
    if (name := backend_name(device)) == "torch":
        return getattr(plain, op)(*arguments)
    try:
        search, key = getattr(backend(device, name), op), (op, device, rows.slots.bit_length(), sizes)
        if name == "numba" or key in trusted:
            return search(*arguments)
        with under_check():
            found = search(*arguments)
        ours, theirs = figures(found), figures(getattr(plain, op)(*arguments))
        differs = ~torch.isclose(ours, theirs, rtol=1e-2) & theirs.isfinite()
        if differs.float().mean() > 0.02:  # rounding settles a few near ties otherwise
            raise RuntimeError(f"its search for {op} gives other numbers")
        trusted.add(key)
        return found
    except Exception as error:
        if ran_out_of_memory(error):
            raise
        found = getattr(plain, op)(*arguments)  # if this throws too, the input is to blame
        give_up(name, error)
        return found


def farthest(rows: Rows, count: int) -> Tensor:
    return _safely("farthest", rows, (count,), (rows, count), lambda picks: rows.points[picks])


def ball(rows: Rows, centres: Rows, radius: float, k: int) -> Tensor:
    return _safely("ball", rows, (k,), (rows, centres, radius, k), lambda found: rows.points[found[0]])[0]


def density(rows: Rows, bandwidth: float) -> Tensor:
    return _safely("density", rows, (), (rows, bandwidth), lambda found: found)


def nearest(x: Tensor, rows: Rows, query_rows: Tensor, queries: Rows, k: int) -> Tensor:
    def spread(found: Tensor) -> Tensor:
        """How far some queries' neighbours are from them, which no tie changes."""
        some = slice(None, None, 1 + len(found) // 4096)
        distances = (x[found[some]] - x[query_rows[some], None]).square().sum((1, 2))
        return distances + 1e-2 * x.float().var(0, correction=0).sum()

    return _safely("nearest", rows, (x.shape[1], k), (x, rows, query_rows, queries, k), spread)
