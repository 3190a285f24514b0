"""The measures of one cloud, from its Shapley values (..., poses, regions). What is undefined is NaN."""

import torch
from torch import Tensor


def _ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    return torch.where(denominator > 0, numerator / denominator, torch.nan)


def sensitivity(shapley: Tensor) -> Tensor:
    """(..., regions) a_i = (max_T φ(i) - min_T φ(i)) / E_T Σ_i |φ(i)|."""
    return _ratio(shapley.amax(-2) - shapley.amin(-2), shapley.abs().sum(-1).mean(-1, keepdim=True))


def strength(shapley: Tensor) -> Tensor:
    """(..., regions) E_T |φ(i)|."""
    return shapley.abs().mean(-2)


def correlation(shapley: Tensor) -> Tensor:
    """(...) Pearson's r, over regions, between sensitivity and strength."""
    x, y = (values - values.mean(-1, keepdim=True) for values in (sensitivity(shapley), strength(shapley)))
    return _ratio((x * y).sum(-1), x.norm(dim=-1) * y.norm(dim=-1))


def non_smoothness(shapley: Tensor, adjacency: Tensor) -> Tensor:
    """(...) E_T E_i E_{j ∈ N(i)} |φ(i) - φ(j)| / E_T |Σ_i φ(i)|, where ``adjacency`` (n, n) includes i itself."""
    adjacency = adjacency.bool()
    share = adjacency.to(shapley.dtype) / (adjacency.sum(1, keepdim=True) * len(adjacency))
    first, second = (adjacency | adjacency.T).triu(1).nonzero().unbind(1)  # each pair once, with both its shares
    weight, by_region = (share + share.T)[first, second], shapley.movedim(-1, 0).flatten(1).contiguous()
    parts = by_region.split(max(1, 2**17 // max(len(first), 1)), 1)  # small enough for the cache
    gaps = torch.cat([weight @ (part[first] - part[second]).abs() for part in parts]).view(shapley.shape[:-1])
    total = shapley.sum(-1).abs().mean(-1)
    return _ratio(gaps.mean(-1), total * (total > 1e-9 * strength(shapley).sum(-1)))
