"""Adapts anyone's model to the form (B, N, C) -> logits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pcinterp.errors import InputError, require_choice

INPUTS = ("bnc", "bcn", "pyg_batch", "pyg")
OUTPUTS = ("logits", "log_probabilities", "probabilities")

Fields = Mapping[str, Sequence[int]]  # the channels of a cloud that make up each attribute of a PyG graph


def with_two_classes(logits: Tensor) -> Tensor:
    """One score a cloud is the log-odds of class 1."""
    return logits if logits.shape[1] > 1 else torch.cat([torch.zeros_like(logits), logits], 1)


class Wrapped(nn.Module):
    """See :func:`wrap`. A form that was only ``guessed`` may give way to another that the model does take."""

    def __init__(
        self,
        model: Callable[..., Any],
        input: str,
        output: str | None = None,
        select: int | str | None = None,
        fields: Fields | None = None,
        guessed: bool = False,
    ) -> None:
        super().__init__()
        if not callable(model):
            raise InputError(f"a network is a module, a function or a checkpoint's path, got a {type(model).__name__}")
        require_choice("`input`", input, INPUTS)
        if output is not None:
            require_choice("`output`", output, OUTPUTS)
        self.model, self.input, self.output, self.select = model, input, output, select
        self.fields, self.guessed = fields, guessed
        self.training = any(getattr(child, "training", False) for child in self.children())

    def __repr__(self) -> str:
        return f"wrap({getattr(self.model, '__name__', type(self.model).__name__)}, input={self.input!r})"

    def other_forms(self, inputs: Iterable[str]) -> list["Wrapped"]:
        """The same model under each of ``inputs``, with the present one first."""
        others = (input for input in inputs if input != self.input)
        return [self, *(Wrapped(self.model, input, self.output, self.select, self.fields) for input in others)]

    def forward(self, points: Tensor) -> Tensor:
        scores = self._pick(self.call_model(points))
        shape = tuple(scores.shape) if isinstance(scores, Tensor) else None
        squeezed = shape is not None and len(points) == 1 and len(shape) < 2
        if shape is None or not (squeezed or (shape[:1] == (len(points),) and set(shape[2:]) <= {1})):
            raise InputError(
                "the network is no classifier: it must give (clouds, classes) scores, "
                f"but gave {type(scores).__name__ if shape is None else shape} for {len(points)} clouds"
            )
        scores = scores.reshape(len(points), -1)
        if self.output == "probabilities":
            least = torch.finfo(scores.dtype).tiny * torch.finfo(scores.dtype).eps
            scores = (scores if scores.is_mps else scores.double()).clamp(min=least).log()
        if scores.shape[1] == 1 and self.output in ("probabilities", "log_probabilities"):
            scores = scores - (-scores.expm1()).clamp(min=2**-25).log()
        return with_two_classes(scores)

    def call_model(self, points: Tensor) -> Any:
        if self.input == "bnc":
            return self.model(points)
        if self.input == "bcn":
            return self.model(points.mT.contiguous())
        clouds, slots, channels = points.shape
        rows = points.flatten(0, 1)
        fields = {"pos": range(3), **(_usual_fields(channels) if self.fields is None else self.fields)}
        values = {name: _columns(rows, columns) for name, columns in fields.items()}
        if self.input == "pyg":
            batch = torch.arange(clouds, device=points.device).repeat_interleave(slots)
            extra = values.get("x", _columns(rows, range(3, channels)) if channels > 3 else None)
            return self.model(values["pos"], batch) if extra is None else self.model(extra, values["pos"], batch)
        from torch_geometric.data import Batch, Data

        parts = zip(*(value.split(slots) for value in values.values()), strict=True)
        graphs = [Data(**dict(zip(values, own, strict=True))) for own in parts]
        return self.model(Batch.from_data_list(graphs).to(points.device))

    def _pick(self, result: Any) -> Any:
        if isinstance(result, Mapping):
            key = self.select if self.select is not None else next(iter(result)) if len(result) == 1 else "logits"
            if key not in result:
                raise InputError(f"the network returns the keys {list(result)}; name the scores with `select`")
            return result[key]
        if isinstance(result, tuple | list):
            index = self.select or 0
            if not isinstance(index, int) or not -len(result) <= index < len(result):
                raise InputError(f"the network returns {len(result)} values, so `select` cannot be {index!r}")
            return result[index]
        return result


def _usual_fields(channels: int) -> Fields:
    return ({"x": range(3, channels)} if channels > 3 else {}) | ({"normal": range(3, 6)} if channels >= 6 else {})


def _columns(rows: Tensor, columns: Sequence[int]) -> Tensor:
    run = range(columns[0], columns[0] + len(columns))
    return rows[:, run.start : run.stop].contiguous() if list(columns) == list(run) else rows[:, list(columns)]


def wrap(
    model: Callable[..., Any], input: str | None = None, output: str | None = None, select: int | str | None = None
) -> Wrapped:
    """Adapt ``model`` so that it maps clouds (B, N, C) to logits (B, classes).

    Args:
        input: ``bnc`` for (B, N, C); ``bcn`` for (B, C, N); ``pyg`` for ``model(pos, batch)``, or
            ``model(x, pos, batch)`` where there are channels past xyz; ``pyg_batch`` for a PyG ``Batch``.
            Left out, it means ``bnc``, and an analysis tries the others if the model fails on that.
        output: ``logits``, ``log_probabilities`` or ``probabilities``. Left out, it means logits, and an
            analysis refuses scores that are plainly probabilities.
        select: the scores' index in a tuple (default 0) or key in a dict (default the only key, or ``logits``).

    A single score a cloud is read as that of class 1 against class 0.

    Example:
        >>> import torch
        >>> import pcinterp
        >>> network = pcinterp.wrap(lambda clouds: (clouds.amax(2), None), input="bcn")
        >>> network(torch.randn(2, 100, 3)).shape
        torch.Size([2, 3])
    """
    return Wrapped(model, input or "bnc", output, select, guessed=input is None)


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
            'the network\'s scores look like probabilities; declare `output="probabilities"` (or logits, if they are)'
        )
