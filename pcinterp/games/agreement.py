"""Whether two ways of scoring the same masked clouds give the same numbers."""

import torch
from torch import Tensor

# The usual gap that rounding leaves, as a share of the spread of the scores. A single cloud may have ten times that.
_ROUNDING = {torch.float16: 4e-3, torch.bfloat16: 3e-2}
_FLOAT32_ROUNDING = 2e-4
_SINGLE = 10
_MASKED = -5e3


def rounding_of(*dtypes: torch.dtype) -> float:
    return max(_ROUNDING.get(dtype, _FLOAT32_ROUNDING) for dtype in dtypes)


def _in_use(logits: Tensor) -> Tensor:
    """A class that is masked out with a score like -1e9 would hide every other gap, so it gets the others' mean."""
    logits = logits.cpu().double()
    masked = (logits <= _MASKED).all(0) & logits.isfinite().all(0)
    return logits if (~masked).sum() < 2 else logits.where(~masked, logits[:, ~masked].mean(1, keepdim=True))


def centred(logits: Tensor) -> Tensor:
    """A constant added to a cloud's logits changes nothing."""
    logits = _in_use(logits)
    return logits - logits.mean(1, keepdim=True)


def spread_of(logits: Tensor) -> float:
    """How much the scores (B, classes) vary from cloud to cloud, with a floor for a network that hardly responds."""
    floor = 0.01 * float(_in_use(logits).abs().max())
    return max(float(centred(logits).std(0, correction=0).max()), floor, 1e-30)


def gaps(found: Tensor, expected: Tensor) -> Tensor:
    """(B,) each cloud's largest difference in a score."""
    if found.shape != expected.shape:
        return torch.full((len(expected),), torch.inf, dtype=torch.float64)
    return (centred(found) - centred(expected)).abs().amax(1).nan_to_num(torch.inf, torch.inf)


def suspects(relative_gaps: Tensor, rounding: float) -> Tensor:
    """(B,) which clouds keep two sets of scores from being the same but for rounding."""
    typical_is_fine = relative_gaps.median() <= rounding
    return relative_gaps > (_SINGLE * rounding if typical_is_fine else rounding)
