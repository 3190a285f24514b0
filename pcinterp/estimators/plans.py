"""What all estimators share."""

import copy
import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from pcinterp.errors import InputError, whole_number

DRAWS = 24
Z95 = 1.959964

T = TypeVar("T")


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


class Plan(Hashable, Protocol):
    coalitions: Tensor  # (m, n) bool, all different

    def estimate(self, values: Tensor) -> Estimate:
        """From the values (P, m) of P games."""


class ShapleyPlan(Plan, Protocol):
    def weights(self) -> Tensor:
        """(m, n) the matrix A of φ = v A."""


def on_device(holder: T, device: torch.device) -> T:
    """A copy of one of the estimators' objects, with all the tensors in it on ``device``."""
    if isinstance(holder, Tensor):
        return holder.to(device)  # type: ignore[return-value]
    if isinstance(holder, list | tuple):
        return type(holder)(on_device(part, device) for part in holder)
    if not type(holder).__module__.startswith(__package__):
        return holder
    moved = copy.copy(holder)
    vars(moved).update({name: on_device(part, device) for name, part in vars(holder).items()})
    return moved


@lru_cache(maxsize=4)
def plan_on(plan: Plan, device: torch.device) -> Plan:
    return plan if device.type == "cpu" else on_device(plan, device)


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
    return np.random.default_rng(whole_number("`seed`", seed, 0, 2**63))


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


def student_factor(count: int) -> float:
    """How much wider a 95% interval is for having its scatter from only ``count`` samples."""
    return float(stdtrit(count - 1, 0.975)) / Z95


def average(samples: Tensor, signs: Tensor) -> Estimate:
    """The mean of independent unbiased ``samples`` (P, r, k); Student's factor keeps few of them honest."""
    count = samples.shape[1]
    mean = samples.mean(1)
    deviations = (samples - mean[:, None]) * student_factor(count) / math.sqrt(count * (count - 1))
    return Estimate(mean, deviations.norm(dim=1), signs @ deviations)
