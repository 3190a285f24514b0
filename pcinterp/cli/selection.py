"""Matches a data set's classes to a network's, and chooses the clouds to analyse."""

import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from pcinterp.data.cloud_set import UNLABELLED, CloudSet
from pcinterp.data.preprocessing import Preprocessing
from pcinterp.errors import InputError, blaming, require_range
from pcinterp.games.evaluator import Evaluator
from pcinterp.geometry.regions import as_cloud

_ACCURACY_SAMPLE = 60
_FEWEST_TO_JUDGE = 10
_CLEAR_GAIN = 0.3


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def find_class(name: str, classes: Sequence[str] | None) -> int | None:
    """By name, whatever the letter case and spacing."""
    names = list(classes or ())
    for candidates, wanted in ((names, name), (list(map(_plain, names)), _plain(name))):
        if wanted in candidates:
            return candidates.index(wanted)
    return None


def _require_class(argument: str, name: str, classes: Sequence[str] | None) -> int:
    found = find_class(name, classes)
    if found is None and name.isdigit() and (not classes or int(name) < len(classes)):
        return int(name)
    if found is None:
        known = f"the classes are {', '.join(classes)}" if classes else "the classes have no names, so give a number"
        raise InputError(f"{argument}: there is no class {name!r}; {known}")
    return found


class Selection:
    """The clouds of a source as the network sees them: preprocessed, and labelled in the network's class order."""

    def __init__(
        self,
        source: CloudSet,
        preprocessing: Preprocessing,
        evaluator: Evaluator,
        classes: Sequence[str] | None,
        args: Namespace,
    ) -> None:
        self.source, self.preprocessing, self.evaluator, self.args = source, preprocessing, evaluator, args
        self.wanted = self._filter()
        self.outputs = len(self._logits(source.subset(self.wanted[:1]))[0])
        if classes and len(classes) != self.outputs:
            raise InputError(f"--class-names: the network has {self.outputs} outputs, not {len(classes)}")
        self.classes = classes or source.classes
        self.labels = self._network_labels(classes)

    def _logits(self, clouds: CloudSet, turn: Callable[[np.ndarray], np.ndarray] = np.asarray) -> list[torch.Tensor]:
        logits = []
        for name, cloud in zip(clouds.names, clouds.load(self.preprocessing), strict=True):
            with blaming(f"cloud {name}", "cannot be scored"):
                logits.append(self.evaluator.whole_logits(as_cloud(turn(cloud))[None])[0])
        return logits

    def _predict(self, indices: Sequence[int], turn: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        return np.array([int(logits.argmax()) for logits in self._logits(self.source.subset(indices), turn)])

    def _filter(self) -> list[int]:
        source, args = self.source, self.args
        keep = np.ones(len(source), bool)
        if args.names:
            if missing := [name for name in args.names if name not in source.names]:
                raise InputError(f"--names: {source.origin} has no cloud named {missing[0]!r}")
            keep &= np.isin(source.names, args.names)
        for argument, names, wanted in (
            ("--classes", args.classes, True),
            ("--exclude-classes", args.exclude_classes, False),
        ):
            if names:
                keep &= (
                    np.isin(source.labels, [_require_class(argument, name, source.classes) for name in names]) == wanted
                )
        if not keep.any():
            raise InputError(f"{source.origin}: no cloud is left by --names, --classes and --exclude-classes")
        return [index for index in source.in_turn() if keep[index]]

    def _network_labels(self, classes: Sequence[str] | None) -> np.ndarray:
        source, labels = self.source, self.source.labels
        if (labels == UNLABELLED).all():
            if self.args.label is not None:
                labels = np.full(len(labels), _require_class("--label", self.args.label, classes))
        elif self.args.label is not None:
            raise InputError(f"--label: the clouds of {source.origin} have labels of their own")
        elif classes and source.classes:
            found = [find_class(name, classes) for name in source.classes]
            if unknown := sorted({source.classes[label] for label in labels[self.wanted] if found[label] is None}):
                raise InputError(
                    f"the network has no class named {', '.join(unknown)}; leave it out with --exclude-classes"
                )
            labels = np.array([UNLABELLED if label is None else label for label in found])[labels]
        elif source.classes and len(source.classes) != self.outputs:
            raise InputError(
                f"{source.origin} has {len(source.classes)} classes and the network {self.outputs}, "
                "so they cannot be matched by order; give the network's with --class-names"
            )
        if (highest := labels[self.wanted].max()) >= self.outputs:
            raise InputError(
                f"{source.origin}: the label {highest} is out of range for a network with {self.outputs} classes"
            )
        return labels

    def check_accuracy(self) -> None:
        """On a sample of the whole source, as a few chosen clouds may be the hard ones."""
        labelled = (self.source.labels != UNLABELLED) & (self.labels != UNLABELLED)
        sample = [index for index in self.source.in_turn() if labelled[index]][:_ACCURACY_SAMPLE]
        if len(sample) < _FEWEST_TO_JUDGE or self.args.allow_low_accuracy:
            return
        accuracy, chance = (self._predict(sample) == self.labels[sample]).mean(), 1 / self.outputs
        found, way_out = f"accuracy is {accuracy:.0%} on {len(sample)} clouds", "To go on, pass --allow-low-accuracy"
        # The wrong axis often leaves accuracy well above chance, so it is tried directly.
        for up, wanted in ("yz", "zy") if accuracy < 1 - _CLEAR_GAIN else ():
            turn = partial(Preprocessing(None, False, wanted, self.preprocessing.channels), up=up)
            better = (self._predict(sample, turn) == self.labels[sample]).mean()
            if better > max(accuracy + _CLEAR_GAIN, 0.7):
                raise InputError(
                    f"{found}, but {better:.0%} once {up} is turned to {wanted}, so the up axis is wrong "
                    f"(--up, --network-up), rather than the scale or the class order. {way_out}"
                )
        if accuracy < chance + (1 - chance) / 4:
            raise InputError(
                f"{found}, near chance ({chance:.0%}). Likely causes: the up axis (--up, --network-up), the scale "
                f"(--normalize), the class order (--class-names) or the architecture (--arch). {way_out}"
            )

    def choose(self, per_class: int) -> list[int]:
        args, wanted = self.args, self.wanted
        if args.clouds is not None:
            require_range("--clouds", args.clouds, 1, 10**6)
        unlabelled = (self.source.labels == UNLABELLED).all()
        quota = len(wanted) if args.clouds or args.names or unlabelled else per_class
        labels = self.source.labels[wanted]
        queues = [iter(np.array(wanted)[labels == label].tolist()) for label in np.unique(labels)]
        chosen: list[int] = []
        for _ in range(quota):
            for queue in queues:
                if len(chosen) != args.clouds and (index := next(filter(self._acceptable, queue), None)) is not None:
                    chosen.append(index)
        if not chosen:
            raise InputError("--correct-only: the network classifies none of these clouds correctly")
        return chosen

    def _acceptable(self, index: int) -> bool:
        return not self.args.correct_only or self.label_of(index) == self._predict([index])[0]

    def label_of(self, index: int) -> int:
        """A cloud with no label is scored for the class that is predicted for it."""
        return int(self._predict([index])[0] if self.labels[index] == UNLABELLED else self.labels[index])
