"""What all estimators share."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from pcinterp.errors import InputError, require_range

DRAWS = 24
Z95 = 1.959964


class Game(Protocol):
    num_players: int

    def __call__(self, coalitions: Tensor) -> Any:
        """(B, n) bool -> (B,) values."""


@dataclass(frozen=True)
class Estimate:
    """``values`` ± 1.96 ``stderr`` is a 95% interval.

    ``draws`` (..., DRAWS, k) are imitations of the sampling error. Games that share a plan share the randomness
    of their draws, as they share that of their errors, so the draws carry error bars on to derived figures.
    """

    values: Tensor
    stderr: Tensor
    draws: Tensor


class Plan(Protocol):
    coalitions: Tensor  # (m, n) bool, all different

    def estimate(self, values: Tensor) -> Estimate:
        """From the values (P, m) of P games."""


def play(game: Game, plan: Plan) -> Estimate:
    parts = []
    for coalitions in plan.coalitions.split(2**16):
        values = torch.as_tensor(game(coalitions.clone())).detach().cpu().double()
        if values.shape != (len(coalitions),) or not values.isfinite().all():
            raise InputError(
                f"the game must give one finite value a coalition, got {tuple(values.shape)} for {len(coalitions)}"
            )
        parts.append(values)
    result = plan.estimate(torch.cat(parts)[None])
    return Estimate(result.values[0], result.stderr[0], result.draws[0])


def generator(seed: int) -> np.random.Generator:
    require_range("seed", seed, 0, 2**63)
    return np.random.default_rng(seed)


def require_budget(budget: int, least: int, players: int, purpose: str) -> None:
    if budget < least:
        raise InputError(
            f"a budget of {budget:,} is too small for {purpose} of {players} regions; the least is {least:,}"
        )


def distinct(coalitions: np.ndarray) -> tuple[Tensor, Tensor]:
    """The different coalitions among (..., n), smallest first, and each one's place among them."""
    flat = coalitions.reshape(-1, coalitions.shape[-1])
    sizes = flat.sum(1, dtype=np.uint16).astype(">u2").view(np.uint8).reshape(-1, 2)
    keys = np.concatenate([sizes, np.packbits(flat, 1)], 1)
    _, first, inverse = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return torch.from_numpy(flat[first]), torch.from_numpy(inverse.reshape(coalitions.shape[:-1]))


def all_coalitions(players: int) -> Tensor:
    """Row s holds the bits of s."""
    numbers = np.arange(2**players, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return torch.from_numpy(np.unpackbits(numbers, 1, players, "little").view(bool))


def sizes_of(coalitions: Tensor) -> Tensor:
    return torch.from_numpy(coalitions.numpy().sum(1))  # torch would first copy them all to int64


def signs(count: int, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.choice([-1.0, 1.0], (DRAWS, count)))


def exact(values: Tensor) -> Estimate:
    return Estimate(values, torch.zeros_like(values), values.new_zeros(len(values), DRAWS, values.shape[1]))


def average(samples: Tensor, signs: Tensor) -> Estimate:
    """The mean of independent unbiased ``samples`` (P, r, k); Student's factor keeps few of them honest."""
    count = samples.shape[1]
    mean = samples.mean(1)
    deviations = (samples - mean[:, None]) * float(stdtrit(count - 1, 0.975)) / Z95 / math.sqrt(count * (count - 1))
    return Estimate(mean, deviations.norm(dim=1), signs @ deviations)
