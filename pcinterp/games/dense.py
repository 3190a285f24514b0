"""Scores masked clouds by running any network on them whole."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pcinterp.errors import InputError, first_line, ran_out_of_memory
from pcinterp.games.draws import Draws, Recording, Replaying
from pcinterp.games.half_precision import in_half_precision
from pcinterp.games.isolation import generator_states, seed_generators
from pcinterp.games.masking import masked, with_mean
from pcinterp.games.play import Play
from pcinterp.networks.wrapping import Wrapped
from pcinterp.transfers import sent

# Bytes that the largest tensor of a forward pass may take: within the cache, or a share of the card.
_CPU_BYTES = 9 * 2**20  # larger ones go back to the system after each pass, and fault in again
_GPU_BYTES = 2**30
_UNSEEN_BYTES_PER_POINT = 8192  # assumed for TorchScript, whose tensors cannot be watched


class NetworkFailed(InputError):
    """The user's network raised an exception, which is the ``__cause__``."""


class _LargestTensor(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.bytes = 1

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and not result.is_sparse and result._base is None:
            self.bytes = max(self.bytes, result.numel() * result.element_size())
        return result


@dataclass
class DenseScorer:
    """What a cloud scores *alone* is the definition: in a batch of nothing but itself, after :meth:`reseed`."""

    network: Wrapped
    modules: nn.Module  # every module that the network runs, wherever it keeps them
    device: torch.device
    dtype: torch.dtype
    least: int = 1  # the smallest batch that it takes; a smaller one is filled up with repeats
    most: int | None = None  # the largest batch that it may be given; 1 scores each cloud alone
    wanted: int | None = None  # the user's own size of batch
    random: bool = False  # whether it has been seen to draw random numbers
    replays: bool = False  # whether each cloud of a batch is given the draws that it meets alone
    half: bool = False  # whether its wide layers run in float16
    _draws: dict[torch.Size, Draws] = field(default_factory=dict)  # by a cloud's shape
    _fitting: dict[torch.Size, int] = field(default_factory=dict)  # the batch that suits the memory, by a pose's shape

    @property
    def scripted(self) -> bool:
        return any(isinstance(module, torch.jit.ScriptModule) for module in self.modules.modules())

    def reseed(self) -> None:
        seed_generators(0, self.device)

    def shrink(self) -> bool:
        shrinks = any(size > 1 for size in self._fitting.values())
        self._fitting = {shape: max(1, min(size, self.most or size) // 2) for shape, size in self._fitting.items()}
        return shrinks

    def together(self, clouds: Tensor) -> Tensor:
        """(B, classes) for whole clouds (B, N, C), in one batch."""
        count, batch = len(clouds), clouds.to(self.device, self.dtype, copy=True)  # a network may write to its input
        replayed = self.replays and count > 1
        if (missing := self.least + replayed - count) > 0:  # only a larger batch shows which axis of a draw is its own
            batch = torch.cat([batch, batch[:1].expand(missing, -1, -1)])
        draws = self._replaying(batch) if replayed else nullcontext()
        self.reseed()
        try:
            with draws:
                return (in_half_precision(self.network, batch) if self.half else self.network(batch))[:count]
        except InputError:
            raise
        except Exception as error:
            if ran_out_of_memory(error):
                raise
            problem = f"the network failed on clouds of the shape {tuple(batch.shape)} ({first_line(error)})"
            raise NetworkFailed(problem) from error

    def _replaying(self, batch: Tensor) -> AbstractContextManager[Any]:
        if (shape := batch.shape[1:]) not in self._draws:
            with Recording() as recording:
                self.together(batch[:1])
            self._draws[shape] = recording.draws
        return Replaying(self._draws[shape], self.least, len(batch))

    def alone(self, clouds: Tensor) -> Tensor:
        self.reseed()
        before, parts = generator_states(self.device), []
        for cloud in clouds.split(1):
            parts.append(self.together(cloud))
            self.random |= generator_states(self.device) != before
        return _joined(parts)

    def logits(self, play: Play) -> Tensor:
        poses, regions, coalitions, pose_of, coalition_of = (
            sent(part, self.device)
            for part in (play.poses, play.regions, play.coalitions, play.pose_of, play.coalition_of)
        )
        size, poses = self._batch_size(poses[:1]), with_mean(poses)
        parts = [
            self.together(masked(poses[own], coalitions[members].index_select(1, regions)))
            for own, members in zip(pose_of.split(size), coalition_of.split(size), strict=True)
        ]
        return _joined(parts)

    def _batch_size(self, pose: Tensor) -> int:
        if self.most != 1 and pose.shape not in self._fitting:
            with _LargestTensor() as largest:
                replace(self, half=False).together(pose)
            unseen = self.scripted * pose.shape[1] * _UNSEEN_BYTES_PER_POINT
            per_cloud = max(largest.bytes // self.least, 8 * pose.nbytes, unseen)
            room = _CPU_BYTES if self.device.type == "cpu" else _GPU_BYTES
            self._fitting[pose.shape] = self.wanted or min(max(self.least, room // per_cloud), 4096)
        return min(self._fitting.get(pose.shape, 1), self.most or 2**31)


def _joined(parts: list[Tensor]) -> Tensor:
    if len({part.shape[1] for part in parts}) > 1:
        raise InputError("the network must give (clouds, classes) scores, but their width changes with the batch")
    return torch.cat(parts)
