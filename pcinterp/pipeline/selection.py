"""Matches the data's classes to the network's, and chooses the clouds to analyse."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Number

import numpy as np

from pcinterp.data.class_matching import find_class
from pcinterp.data.cloud_set import UNLABELLED
from pcinterp.errors import InputError, whole_number
from pcinterp.games.evaluator import Evaluator
from pcinterp.pipeline.opening import Data
from pcinterp.pipeline.request import DataRequest
from pcinterp.pipeline.settings import FEWEST_CLOUDS, Preset


def _listed(names: Sequence[str] | str | None) -> list[str]:
    return [] if names is None else list(map(str, [names] if isinstance(names, str | Number) else names))


def _require_class(subject: str, name: str, classes: Sequence[str] | None) -> int:
    found = find_class(name, classes)
    if found is None and name.isdigit() and (not classes or int(name) < len(classes)):
        return int(name)
    if found is None:
        known = f"the classes are {', '.join(classes)}" if classes else "give a number, or the network's `class_names`"
        raise InputError(f"{subject}: there is no class {name!r}; {known}")
    return found


def candidates(data: Data, request: DataRequest, network_classes: Sequence[str] | None) -> list[int]:
    """The clouds that ``names``, ``classes`` and ``exclude_classes`` leave, class by class in turn."""
    source, keep = data.clouds, np.ones(len(data.clouds), bool)
    if names := _listed(request.names):
        if missing := sorted(set(names) - set(source.names)):
            raise InputError(f"`names`: {source.origin} has no cloud named {missing[0]!r}")
        keep &= np.isin(source.names, names)
    for key, wanted in (("classes", True), ("exclude_classes", False)):
        if names := _listed(getattr(request, key)):
            labels = [_require_class(f"`{key}`", name, source.classes or network_classes) for name in names]
            keep &= np.isin(source.labels, labels) == wanted
    if not keep.any():
        raise InputError(f"{source.origin}: no cloud is left by `names`, `classes` and `exclude_classes`")
    in_order = data.take_all and request.clouds is None
    return [index for index in (range(len(source)) if in_order else source.in_turn()) if keep[index]]


class Selection:
    """The data's clouds, labelled in the order of the network's outputs."""

    def __init__(self, data: Data, wanted: list[int], evaluator: Evaluator, classes: Sequence[str] | None) -> None:
        self.data, self.wanted, self.evaluator = data, wanted, evaluator
        self.outputs = evaluator.predict([evaluator.cloud]).shape[1]
        if classes and len(classes) != self.outputs:
            raise InputError(f"`class_names`: the network has {self.outputs} outputs, not {len(classes)}")
        self.classes = classes or (None if data.named_by_user else data.clouds.classes)
        self.labels = self._network_labels(classes)

    @cached_property
    def labelled(self) -> bool:
        return bool((self.data.clouds.labels != UNLABELLED).any())

    def _network_labels(self, classes: Sequence[str] | None) -> np.ndarray:
        source, labels = self.data.clouds, self.data.clouds.labels
        if self.data.named_by_user:
            labels = np.array([_require_class("a label", name, classes) for name in source.classes or ()])[labels]
        elif self.labelled and classes and source.classes:
            found = [find_class(name, classes) for name in source.classes]
            if unknown := sorted({source.classes[label] for label in labels[self.wanted] if found[label] is None}):
                raise InputError(
                    f"the network has no class named {', '.join(unknown)}; `exclude_classes` leaves it out"
                )
            labels = np.array([UNLABELLED if label is None else label for label in found])[labels]
        elif self.labelled and source.classes and len(source.classes) != self.outputs:
            raise InputError(
                f"{source.origin} has {len(source.classes)} classes and the network {self.outputs}, "
                "so they cannot be matched by order; give the network's `class_names`"
            )
        if labels[worst := self.wanted[labels[self.wanted].argmax()]] >= self.outputs:
            raise InputError(
                f"cloud {source.names[worst]}: the label {labels[worst]} is out of range "
                f"for a network with {self.outputs} classes"
            )
        return labels

    def choose(self, request: DataRequest, preset: Preset) -> list[tuple[int, int]]:
        """Each chosen cloud's index and label. One with no label is scored for the class that is predicted for it."""
        count, by_class = self._count(request, preset), dict[int, list[int]]()
        in_order = self.data.take_all and request.clouds is None
        for index in self.wanted:
            by_class.setdefault(0 if in_order else self.data.clouds.labels[index], []).append(index)
        queues = [filter(lambda i: not request.correct_only or self._correct(i), own) for own in by_class.values()]
        chosen: list[int] = []
        while queues and len(chosen) < count:
            if (index := next(queue := queues.pop(0), None)) is not None:  # type: ignore[assignment]
                chosen.append(index)
                queues.append(queue)
        if not chosen:
            raise InputError("`correct_only`: the network classifies none of these clouds correctly")
        labels = self.labels[chosen].tolist() if self.labelled else self._predict(chosen)
        return list(zip(chosen, labels, strict=True))

    def _count(self, request: DataRequest, preset: Preset) -> int:
        if request.clouds is not None:
            return whole_number("`clouds`", request.clouds, 1, 10**6)
        if self.data.take_all or _listed(request.names):
            return len(self.wanted)
        classes = len(np.unique(self.data.clouds.labels[self.wanted])) if self.labelled else FEWEST_CLOUDS
        return min(max(preset.clouds_per_class * classes, FEWEST_CLOUDS), preset.most_clouds)

    def _predict(self, indices: list[int]) -> list[int]:
        return self.evaluator.predict(self.data.load(indices)).argmax(1).tolist()

    def _correct(self, index: int) -> bool:
        return not self.labelled or self._predict([index])[0] == self.labels[index]
