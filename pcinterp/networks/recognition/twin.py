"""Makes the twin of a network: the same function, in stages that our kernels can run."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pcinterp.errors import first_line
from pcinterp.networks.fast import FastPath
from pcinterp.networks.recognition.reading import Reading
from pcinterp.networks.recognition.recording import PythonReads, Recorder
from pcinterp.networks.recognition.refusals import Unrecognised
from pcinterp.networks.staged import StagedPath
from pcinterp.networks.staged.folding import is_coordinates
from pcinterp.networks.staged.stages import Groups, Pooled, Stage, Transformed, upstream
from pcinterp.ops import Ops


@dataclass(frozen=True)
class Twin:
    """What a network computed when it was recognised, for clouds of the size that it was recognised on."""

    logits: Stage
    points: int
    device: torch.device

    def fast_path(self, ops: Ops, dtype: torch.dtype) -> FastPath:
        return StagedPath(self.logits, ops, dtype, self.device, self.points)

    @property
    def description(self) -> str:
        """Such as "a PointNet++ with 2 levels"."""
        stages = upstream(self.logits)
        pools = [stage.source.domain for stage in stages if isinstance(stage, Pooled)]
        groups = {domain for domain in pools if isinstance(domain, Groups)}
        if levels := {group.centres for group in groups if group.centres is not group.members}:
            return f"a PointNet++ with {_counted(len(levels), 'level')}"
        if groups:
            dynamic = any(not is_coordinates(group.space) for group in groups) and len({g.space for g in groups}) > 1
            return "a DGCNN" if dynamic else "a GCNN"
        return f"a PointNet with {_counted(sum(isinstance(stage, Transformed) for stage in stages), 'T-Net')}"


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'s' * (count > 1)}"


def recognise(network: nn.Module, cloud: Tensor, reseed: Callable[[], None]) -> Twin:
    """The twin of ``network``, which is in eval mode and maps (B, N, C) to logits, or else :class:`Unrecognised`.

    Args:
        cloud: (N, C), on the network's device. The network runs once, on a cloud that is made from it.
        reseed: is called just before. The twin keeps whatever the network then draws, such as a start for sampling.

    Example:
        >>> import pcinterp
        >>> layers = nn.Conv1d(3, 8, 1), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(8, 2)
        >>> network = pcinterp.wrap(nn.Sequential(*layers), input="bcn").eval()
        >>> recognise(network, torch.randn(64, 3), reseed=lambda: None).description
        'a PointNet with no T-Net'
    """
    dtype = next((x.dtype for x in network.parameters() if x.is_floating_point()), torch.float32)
    with torch.inference_mode(False), torch.no_grad():
        probe = _probe(cloud.cpu()).to(cloud.device, dtype)
        recorder, logits = _record(network, probe, reseed)
        if (output := recorder.step_of(logits)) is None:
            raise Unrecognised("it computes its scores outside torch")
        return Twin(Reading(recorder, probe, output).logits(), len(cloud), cloud.device)


def _probe(cloud: Tensor) -> Tensor:
    """A cloud like ``cloud`` that allows no coincidences.

    It is shuffled, as files are often in farthest-point order; a little off centre and off scale, so that normalising
    changes it; free of ties; and has a dense knot, which overfills balls as absent points will.
    """
    generator = torch.Generator().manual_seed(0)
    probe = cloud[torch.randperm(len(cloud), generator=generator)].float()
    probe[:, :3] -= probe[:, :3].mean(0)
    probe[::4, :3] *= 0.1
    spread = float(probe[:, :3].std()) or 1.0
    return 0.9 * probe + spread * (0.1 + 0.02 * torch.randn(probe.shape, generator=generator))


def _record(network: nn.Module, probe: Tensor, reseed: Callable[[], None]) -> tuple[Recorder, Tensor]:
    with ExitStack() as stack:  # compiled code would hide its ops
        stack.enter_context(torch.jit.optimized_execution(False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for allowance in (nullcontext(), _KeepingTheBatchAxis()):
            recorder = Recorder(clouds := probe[None].clone())
            reseed()
            try:
                with allowance, PythonReads(recorder), recorder:
                    return recorder, network(clouds)
            except Exception as error:  # as sparse, quantised and other special tensors raise
                failure = error
    raise Unrecognised(f"its forward pass cannot be followed ({first_line(failure)})") from failure


class _KeepingTheBatchAxis(TorchFunctionMode):
    """For a network that fails on a single cloud: a bare ``squeeze()`` does what it would do to a batch of several."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (torch.squeeze, Tensor.squeeze) and len(args) == 1 and not kwargs:
            return args[0].squeeze(tuple(range(1, args[0].dim())))
        return function(*args, **(kwargs or {}))
