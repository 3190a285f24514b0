"""A staircase is mostly empty, so products with it are made on a few blocks that cover it."""

from typing import NamedTuple

from torch import Tensor

_NARROWING = 3


class Step(NamedTuple):
    rows: slice
    width: int  # of its first row


def steps_of(counts: Tensor) -> list[Step]:
    """A new step begins wherever the rows have become several times shorter."""
    widths, starts = counts.tolist(), [0]
    for row, width in enumerate(widths):
        if _NARROWING * width <= widths[starts[-1]] and len(starts) < 3:
            starts.append(row)
    return [Step(slice(start, stop), widths[start]) for start, stop in zip(starts, [*starts[1:], None], strict=True)]


def entry(stack: Tensor, number: Tensor) -> Tensor:
    """``stack[number]``, which would wait for a device; on the host it saves a copy."""
    return stack[int(number)] if stack.is_cpu else stack.index_select(0, number[None])[0]
