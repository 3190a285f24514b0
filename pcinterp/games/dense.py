"""Scores coalitions by running any network on whole masked clouds."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pcinterp.errors import InputError, blaming
from pcinterp.games.heap import retained_heap
from pcinterp.games.isolation import generator_states, seed_generators
from pcinterp.games.masking import masked, with_mean
from pcinterp.networks.wrapping import Wrapped, refuse_undeclared_probabilities

# Bytes that the largest tensor of a forward pass may take: within the cache, or a share of the card.
_CPU_BYTES = 18 * 2**20
_GPU_BYTES = 2**30
_GPU_RANDOM_CHUNK = 32
_UNSEEN_BYTES_PER_POINT = 8192  # assumed for TorchScript, whose tensors cannot be watched


class _LargestTensor(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.bytes = 1

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and not result.is_sparse and result._base is None:
            self.bytes = max(self.bytes, result.numel() * result.element_size())
        return result


class DenseScorer:
    def __init__(self, network: Wrapped, device: torch.device, chunk_size: int | None) -> None:
        self.network, self.device, self.chunk_size = network, device, chunk_size
        self.dtype = next((p.dtype for p in network.parameters() if p.is_floating_point()), torch.float32)
        self.chunks: dict[torch.Size, int] = {}  # by the shape of a pose
        self.random = False

    def shrink(self) -> bool:
        """A random network keeps its chunks, as its draws depend on them."""
        shrinks = not self.random and any(size > 1 for size in self.chunks.values())
        self.chunks = {shape: max(1, size // 2) for shape, size in self.chunks.items()}
        return shrinks

    def _probe(self, pose: Tensor) -> int:
        """Check the network's scores, see whether it draws random numbers, and choose a chunk size."""
        slots = pose.shape[1] - 1
        ranks = pose[0, :-1, :3].T.argsort(1).argsort(1)
        kept = torch.cat([ranks[:1] >= 0, ranks < slots // 2, ranks[:1] < 0])  # all, three halves, and nothing
        clouds = masked(pose, kept).to(self.dtype)
        seed_generators(0, self.device)
        before = generator_states(self.device)
        with blaming("the network", f"failed on clouds of shape {(1, *clouds.shape[1:])}; is input (--input) right?"):
            with _LargestTensor() as largest:
                scores = [self.network(clouds[:1])]
            scores += [self.network(cloud) for cloud in clouds[1:].split(1)]
        refuse_undeclared_probabilities(self.network, torch.cat(scores).float())
        self.random |= generator_states(self.device) != before
        on_cpu = self.device.type == "cpu"
        if self.random:  # alone in its batch, every cloud meets the very same draws
            return 1 if on_cpu else _GPU_RANDOM_CHUNK
        scripted = any(isinstance(module, torch.jit.ScriptModule) for module in self.network.modules())
        per_cloud = max(largest.bytes, 8 * pose.nbytes, scripted * slots * _UNSEEN_BYTES_PER_POINT)
        return self.chunk_size or min(max(1, (_CPU_BYTES if on_cpu else _GPU_BYTES) // per_cloud), 4096)

    @retained_heap()
    def logits(self, poses: Tensor, regions: Tensor, coalitions: Tensor) -> Tensor:
        poses, regions, coalitions = (x.to(self.device) for x in (with_mean(poses), regions, coalitions))
        if poses.shape[1:] not in self.chunks:
            self.chunks[poses.shape[1:]] = self._probe(poses[:1])
        parts = []
        for pose in poses.split(1):
            for chunk in coalitions.split(self.chunks[poses.shape[1:]]):
                if self.random:
                    seed_generators(0, self.device)
                parts.append(self.network(masked(pose, chunk.index_select(1, regions)).to(self.dtype)))
        if len({part.shape[1] for part in parts}) > 1:
            raise InputError("the network must give (clouds, classes) scores, but their width changes with the batch")
        return torch.cat(parts).cpu().unflatten(0, (len(poses), -1))
