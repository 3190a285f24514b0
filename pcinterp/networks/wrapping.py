"""Adapts anyone's model to the form (B, N, C) -> logits."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.errors import InputError, require_choice
from pcinterp.networks.fast import FastPath, offered_fast_path
from pcinterp.ops import Ops

INPUTS = ("bnc", "bcn", "pyg", "pyg_batch")
OUTPUTS = ("logits", "log_probabilities", "probabilities")


class Wrapped(nn.Module):
    """See :func:`wrap`."""

    def __init__(self, model: Callable[..., Any], input: str, output: str | None, select: int | str | None) -> None:
        super().__init__()
        require_choice("input", input, INPUTS)
        if output is not None:
            require_choice("output", output, OUTPUTS)
        self.model, self.input, self.output, self.select = model, input, output, select
        self.owner = getattr(model, "__self__", None)  # a method's module has to go into eval mode too
        self.training = any(child.training for child in self.children())

    def forward(self, points: Tensor) -> Tensor:
        scores = self._pick(self._call(points))
        if (
            not isinstance(scores, Tensor)
            or scores.dim() > 2
            or (len(points) > 1 and scores.shape[:1] != points.shape[:1])
        ):
            found = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise InputError(f"the network must give (clouds, classes) scores, got {found} for {len(points)} clouds")
        scores = scores.reshape(len(points), -1)  # also undoes a squeeze() in the model
        if self.output == "probabilities":
            scores = scores.double().clamp(min=torch.finfo(scores.dtype).tiny * torch.finfo(scores.dtype).eps).log()
        if scores.shape[1] > 1:
            return scores
        if self.output in ("probabilities", "log_probabilities"):
            scores = scores - (-scores.expm1()).clamp(min=2**-25).log()
        return torch.cat([torch.zeros_like(scores), scores], 1)  # one score is the log-odds of class 1

    def _call(self, points: Tensor) -> Any:
        if self.input == "bnc":
            return self.model(points)
        if self.input == "bcn":
            return self.model(points.mT.contiguous())
        clouds, slots, channels = points.shape
        position = points[..., :3].reshape(-1, 3)
        extra = points[..., 3:].flatten(0, 1) if channels > 3 else None
        if self.input == "pyg":
            batch = torch.arange(clouds, device=points.device).repeat_interleave(slots)
            return self.model(position, batch) if extra is None else self.model(extra, position, batch)
        from torch_geometric.data import Batch, Data

        graphs = [Data(pos=part) for part in position.split(slots)]
        if extra is not None:
            for graph, part in zip(graphs, extra.split(slots), strict=True):
                graph.x = part
                graph.normal = part[:, :3] if channels >= 6 else None
        return self.model(Batch.from_data_list(graphs).to(points.device))

    def _pick(self, result: Any) -> Any:
        if isinstance(result, Mapping):
            key = self.select if self.select is not None else next(iter(result)) if len(result) == 1 else "logits"
            if key not in result:
                raise InputError(f"the network returns the keys {list(result)}; name the scores with select (--select)")
            return result[key]
        if isinstance(result, tuple | list):
            index = self.select or 0
            if not isinstance(index, int) or not -len(result) <= index < len(result):
                raise InputError(f"the network returns {len(result)} values, so select cannot be {index!r}")
            return result[index]
        return result

    def fast_path(self, ops: Ops, dtype: torch.dtype) -> FastPath | None:
        unchanged = self.input == "bnc" and self.output in (None, "logits")
        return offered_fast_path(self.model, ops, dtype) if unchanged else None


def wrap(
    model: Callable[..., Any], input: str = "bnc", output: str | None = None, select: int | str | None = None
) -> Wrapped:
    """Adapt ``model`` so that it maps clouds (B, N, C) to logits (B, classes).

    Args:
        input: ``bnc`` for (B, N, C); ``bcn`` for (B, C, N); ``pyg`` for ``model(pos, batch)``, or
            ``model(x, pos, batch)`` where there are channels past xyz; ``pyg_batch`` for a PyG ``Batch``.
        output: ``logits``, ``log_probabilities`` or ``probabilities``. Left out, it means logits, and an
            analysis refuses scores that are plainly probabilities.
        select: the scores' index in a tuple (default 0) or key in a dict (default the only key, or ``logits``).

    A single score a cloud is read as that of class 1 against class 0.
    """
    return Wrapped(model, input, output, select)


def as_wrapped(network: Callable[..., Any]) -> Wrapped:
    return network if isinstance(network, Wrapped) else wrap(network)


def refuse_undeclared_probabilities(network: Wrapped, logits: Tensor) -> None:
    """Look at the scores of several different clouds."""
    if network.output is not None:
        return
    in_range = bool(((logits >= 0) & (logits <= 1)).all())
    sum_to_one = bool(((logits.sum(1) - 1).abs() < 4e-3).all())
    one_score = logits.shape[1] == 2 and not logits[:, 0].any() and len(logits[:, 1].unique()) > 1
    if in_range and (sum_to_one or one_score):
        raise InputError(
            "the network's scores look like probabilities; declare them with "
            'wrap(model, output="probabilities") or --output probabilities (or as logits, if they are)'
        )
