"""Sees whether the accuracy makes sense and, where it does not, tries the usual causes until one explains it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from pcinterp.data.cloud_set import UNLABELLED
from pcinterp.data.preprocessing import Preprocessing
from pcinterp.errors import InputError
from pcinterp.logs import log
from pcinterp.pipeline.selection import Selection

_SAMPLE = 60
_TRIAL_SAMPLE = 20
_FEWEST_TO_GUESS, _FEWEST_TO_BE_SURE = 3, 10
_CLEAR_GAIN, _GOOD = 0.3, 0.7
_FACTORS = (0.3, 3, 0.1, 10, 0.01, 100, 0.001, 1000)
_LIKELY_CAUSES = (
    "the labels or their order (`class_names`), the scale (`normalize`), the up axis (`up`), "
    "a step of training that the network's forward lacks, or weights that are untrained or of another `arch`"
)

Remedy = tuple[str, str, Callable[[Tensor], Tensor]]  # what is done, what that points to, and the doing


@dataclass(frozen=True)
class Doubt:
    message: str
    sure: bool  # enough clouds were seen to refuse the analysis


def doubt_accuracy(selection: Selection) -> Doubt | None:
    """It is judged on a sample of the whole source, as a few chosen clouds may be the hard ones."""
    labels = selection.labels
    usable = (selection.data.clouds.labels != UNLABELLED) & (labels != UNLABELLED) & (labels < selection.outputs)
    if not (sample := [index for index in selection.data.clouds.in_turn() if usable[index]][:_SAMPLE]):
        log.info("Accuracy is unknown: with no `label`, each cloud is scored for its predicted class.")
        return None
    clouds, labels = selection.data.load(sample), labels[sample]
    predicted = selection.evaluator.predict(clouds).argmax(1).numpy()
    accuracy, chance = (predicted == labels).mean(), 1 / selection.outputs
    found = f"accuracy is {accuracy:.0%} on {len(sample)} cloud{'s' * (len(sample) > 1)}"
    cause = None
    if accuracy < _GOOD:
        enough = max(accuracy + _CLEAR_GAIN, _GOOD)
        cause = _by_remedy(selection, clouds, labels, enough) or _by_relabelling(labels, predicted, enough)
        if not cause and accuracy < chance + (1 - chance) / 4 and len(sample) >= _FEWEST_TO_GUESS:
            cause = f"near chance ({chance:.0%}). Likely causes: {_LIKELY_CAUSES}"
    if not cause:
        log.info("%s.", found.capitalize())
        return None
    return Doubt(f"{found}, {cause}", sure=len(sample) >= _FEWEST_TO_BE_SURE)


def _by_remedy(selection: Selection, clouds: list[Tensor], labels: np.ndarray, enough: float) -> str | None:
    def accuracy_after(change: Callable[[Tensor], Tensor], count: int) -> float:
        with suppress(InputError):  # the network need not survive every remedy
            scores = selection.evaluator.predict([change(cloud) for cloud in clouds[:count]])
            return float((scores.argmax(1).numpy() == labels[:count]).mean())
        return 0.0

    remedies = list(_remedies(selection, clouds[0]))
    if len(clouds) < _FEWEST_TO_GUESS:  # one of many remedies would work by luck
        remedies = remedies[:1]
    scores = [accuracy_after(change, _TRIAL_SAMPLE) for _, _, change in remedies]
    done, cause, change = next(own for own, score in zip(remedies, scores, strict=True) if score >= max(scores) - 0.1)
    if max(scores) > enough and (better := accuracy_after(change, _SAMPLE)) > enough:
        return f"but {better:.0%} once {done}, so {cause}"
    return None


def _by_relabelling(labels: np.ndarray, predicted: np.ndarray, enough: float) -> str | None:
    """It takes a few clouds of each class, or any predictions could be matched."""
    confusion = np.zeros((labels.max() + 1, predicted.max() + 1))
    np.add.at(confusion, (labels, predicted), 1)
    better = confusion[linear_sum_assignment(confusion, maximize=True)].sum() / len(labels)
    if len(labels) >= 2 * len(set(labels)) > 2 and better > max(enough, 0.8):
        cause = "the labels are not in the order of the network's classes (`class_names`)"
        return f"but {better:.0%} once the classes are renumbered, so {cause}"
    return None


def _remedies(selection: Selection, cloud: Tensor) -> Iterator[Remedy]:
    """The likeliest first."""
    channels, data = cloud.shape[1], selection.data

    def prepared(cloud: Tensor, normalize: bool, up: str | None = None, wanted: str | None = None) -> Tensor:
        return torch.from_numpy(Preprocessing(None, normalize, wanted, channels)(cloud.numpy(), up))

    def scaled(cloud: Tensor, factor: float) -> Tensor:
        return torch.cat([cloud[:, :3] * factor, cloud[:, 3:]], 1)

    cause = "their position or scale is not what the network was trained on (`normalize`)"
    yield "the clouds are centred and scaled to the unit ball", cause, partial(prepared, normalize=True)
    for up, wanted in ("yz", "zy"):
        keywords = (
            "`up`, `network_up`"
            if data.clouds.up
            else f'give `up="{up}"`' + f' and `network_up="{wanted}"`' * (data.up != wanted)
        )
        yield (
            f"{up} is turned to {wanted}",
            f"the up axis is wrong ({keywords})",
            partial(prepared, normalize=False, up=up, wanted=wanted),
        )
    for factor in _FACTORS:
        cause = "the network was trained on another scale, perhaps by a step that its forward lacks"
        yield f"the coordinates are multiplied by {factor:g}", cause, partial(scaled, factor=factor)
