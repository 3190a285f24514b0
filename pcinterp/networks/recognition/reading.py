"""Reads a recorded pass as stages, one step after another along the path that the logits take."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from pcinterp.networks.recognition import arithmetic, moves, reductions
from pcinterp.networks.recognition.evidence import Space
from pcinterp.networks.recognition.labels import Columns, Labels, Part, varying
from pcinterp.networks.recognition.levels import Levels
from pcinterp.networks.recognition.recording import Recorder
from pcinterp.networks.recognition.refusals import Unrecognised, no_kernel
from pcinterp.networks.recognition.steps import Step, Traced, ancestry, compact
from pcinterp.networks.staged.stages import Input, Level, Stage

Reader = Callable[["Reading", Step], Labels]
_READERS = moves.READERS | arithmetic.READERS | reductions.READERS


class Reading:
    """The stages of the pass that ``recorder`` saw on ``cloud`` (N, C), which ended in ``output``."""

    def __init__(self, recorder: Recorder, cloud: Tensor, output: Step) -> None:
        self.recorder, self.output, self.points = recorder, output, len(cloud)
        self.path = set(ancestry([output], values_only=True))
        self.columns, self.levels = Columns(), Levels(self, root := Level(), recorder.choices)
        self.explained = set[Step]()  # the decisions that belong to a sampling or a search that we have recognised
        self.group_sizes: dict[Stage, Tensor] = {}  # of each pooling over groups, by the slot of the centre
        self._indices, self._fixed_orders = set[Step](), list[Tensor]()
        slots = self.levels[root]
        labels = self.columns.label(Part(Input(root, cloud.shape[1]), slots), (1, *cloud.shape), [2], frozenset())
        self._labels = {recorder.input: labels}
        positions = self.columns.matrix(labels.moved(lambda x: x[..., :3]), [2]).stage
        self.coordinates = Space(positions, cloud[:, :3].cpu().float(), slots)

    def logits(self) -> Stage:
        tests = [step for step in self.recorder.read_by_python if step.layout.dtype == torch.bool]
        branches = any(step.decision for step in ancestry(tests, stop=self.path))
        if branches or any(step.holds_values for step in self.recorder.read_by_python):
            raise Unrecognised("it branches on its data, or hands it to code outside torch")
        labels = self.aside(self.output)
        stage = self.columns.matrix(labels, [1]).stage
        if stage.domain is not None:
            raise Unrecognised("its scores do not come from pooling its points")
        self._require_explained([*self._indices, *self.recorder.read_by_python], excused=())
        self._require_explained(self.recorder.set_shapes, excused=("comparison",))  # as in ``gap[near] = new[near]``
        return stage

    def _require_explained(self, steps: list[Step], excused: tuple[str, ...]) -> None:
        """An index or a mask may do nothing to this cloud, as a filter of outliers does, and yet matter to another."""
        for step in ancestry(steps, stop=self.path):
            if step.decision not in (None, *excused) and step not in self.explained:
                raise Unrecognised("it picks or drops points by their values, other than in sampling and grouping")

    def aside(self, last: Step) -> Labels:
        """The labels of a step, after reading all that it needs."""
        for step in ancestry([last], stop=self._labels, values_only=True):
            self._labels[step] = self._read(step)
            if step.name in moves.READERS:
                self.note_order(self._labels[step])
        return self.labels(Traced(last))

    def _read(self, step: Step) -> Labels:
        if step.layout.dtype not in (torch.float32, torch.float64):
            raise Unrecognised(f"it computes in {str(step.layout.dtype).removeprefix('torch.')}")
        if step.output and step.name not in moves.SPLITS:
            raise no_kernel(step.name)
        if reader := _READERS.get(step.name):
            return reader(self, step)
        if torch.Tag.pointwise in step.op.tags and torch.Tag.nondeterministic_seeded not in step.op.tags:
            return arithmetic.elementwise(self, step)
        raise no_kernel(step.name)

    def labels(self, argument: Traced | Tensor) -> Labels:
        if not isinstance(argument, Traced):
            return self.columns.label_constant(argument)
        if not argument.step.holds_values:
            raise Unrecognised("it computes with masks or rounded values")
        return self._labels[argument.step]

    def index(self, argument: Traced | Tensor) -> Tensor:
        """What an index or a mask held."""
        value = argument.value if isinstance(argument, Traced) else argument
        if value is None:
            raise Unrecognised("it computes with masks or rounded values")
        return compact(value).cpu().expand(value.shape)

    def use_as_indices(self, arguments: Iterable[Any]) -> frozenset[Step]:
        """Those of ``arguments`` that depend on the cloud. They will have to be explained."""
        steps = frozenset(argument.step for argument in arguments if isinstance(argument, Traced))
        self._indices |= steps
        return steps

    def note_order(self, labels: Labels) -> None:
        if not labels.indices and not varying(labels.row) & varying(labels.column):
            self._fixed_orders.append(compact(labels.row))

    def is_fixed_order(self, slots: Tensor) -> bool:
        """Whether the network came to these points, in this order, without looking at the cloud."""
        orders = (order.flatten().long() for order in self._fixed_orders if order.numel() == len(slots))
        return any(torch.equal(order, slots) for order in orders)
