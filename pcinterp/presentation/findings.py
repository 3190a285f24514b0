"""A report's verdict, in plain sentences that are computed from its numbers."""

from statistics import mode

import numpy as np

from pcinterp.presentation.differences import by_sensitivity, leaders
from pcinterp.presentation.published import yardsticks
from pcinterp.presentation.runs import Runs
from pcinterp.presentation.wording import counted, listed, number, percent, printable, ranged
from pcinterp.report.records import Attributions

WEAK_SHARE = 0.1  # of the poses
WEAK, MINOR, HOLDS, UNKNOWN = "weak point", "rare errors", "holds", "cannot tell"
NEGLIGIBLE = 1e-5  # a sensitivity that is only rounding
NO_MERIT = "an untrained network is insensitive too"


def lost_poses(runs: Runs, transform: str) -> np.ndarray:
    """For each cloud that is right as it is, the share of its poses that are not."""
    return 1 - runs.by_cloud("mean_accuracy", transform)[runs.by_cloud("clean_accuracy") == 1]


def grade(runs: Runs, transform: str) -> str:
    """It goes by predictions, as a low sensitivity alone is no merit."""
    if runs.barely_classifies:
        return UNKNOWN
    lost = lost_poses(runs, transform).mean()
    return WEAK if lost >= WEAK_SHARE - 1e-9 else MINOR if lost else HOLDS


def graded(runs: Runs, wanted: str) -> list[str]:
    return [name for name in runs.first.transforms if grade(runs, name) == wanted]


def findings(runs: Runs) -> list[str]:
    return list(map(printable, [_as_they_are(runs), *_predictions(runs), *_attributions(runs)]))


def _as_they_are(runs: Runs) -> str:
    count, right = len(runs.clouds), int(runs.by_cloud("clean_accuracy").sum())
    if not runs.labelled:
        return (
            "There are no labels, so accuracy is unknown. Each cloud is scored for the class predicted for it, "
            "and steady predictions may still be wrong ones."
        )
    if runs.barely_classifies:
        return (
            f"The network gets just {right} of {counted(count, 'cloud')} right before any transform. "
            f"Low figures here do not show robustness: {NO_MERIT}."
        )
    return f"Before any transform, the network classifies {right} of {counted(count, 'cloud')} correctly."


def _predictions(runs: Runs) -> list[str]:
    sentences, outcome = (
        [],
        "Accuracy over the poses" if runs.labelled else "The share of poses that keep the prediction",
    )
    if weak := graded(runs, WEAK):
        shares = (f"{percent(runs.pooled('mean_accuracy', name)['mean'])} under {name}" for name in weak)
        lead = f"The weak point is {weak[0]}" if len(weak) == 1 else f"The weak points are {listed(weak)}"
        sentences.append(f"{lead}. {outcome} is {listed(shares)}.")
    if changing := weak or graded(runs, MINOR):
        lost = np.array([lost_poses(runs, name) for name in changing])
        clouds = counted(lost.shape[1], "correctly classified cloud" if runs.labelled else "cloud")
        under = "these transforms" if len(weak) > 3 else listed(changing, "or")
        rarely = "" if weak else "No transform is a weak point. "
        sentences.append(f"{rarely}Some pose of {under} changes the prediction for {lost.any(0).sum()} of {clouds}.")
    if holding := graded(runs, HOLDS):
        sentences.append(f"No pose of {listed(holding, 'or')} changes a {'correct ' * runs.labelled}prediction.")
    return sentences


def _attributions(runs: Runs) -> list[str]:
    transforms = runs.first.transforms
    if not (ordered := by_sensitivity(runs, transforms)):
        return ["No sensitivity is defined: the network's output does not depend on the cloud."] * bool(transforms)
    highest, top = ordered[0], leaders(runs, transforms)
    entry = runs.pooled("sensitivity", highest)
    if entry["mean"] < NEGLIGIBLE:
        return [f"Attributions do not move under {listed(ordered, 'or')}."]
    if entry["interval"] is None:
        lead = f"With one cloud there is no interval{', so the transforms are not ranked' * (len(ordered) > 1)}. "
    elif len(top) == len(ordered):
        lead = "These clouds do not single out a transform that moves attributions most. " * (len(ordered) > 1)
    else:
        lead = (
            f"Attributions move most under {listed(top)}{', and these clouds do not single one out' * (len(top) > 1)}. "
        )
    swing = entry["mean"] * mode(len(cloud.adjacency) for cloud in runs.clouds)
    figure = (
        f"Sensitivity to {highest} is {ranged(entry)}: a region's attribution swings by "
        f"{swing:.{1 if swing > 1 else 2}f} times the size of an average one."
    )
    return [lead + figure, *_beside_the_paper(runs, highest)]


def _beside_the_paper(runs: Runs, transform: str) -> list[str]:
    paper = yardsticks(runs.first, "sensitivity").get(transform)
    if not paper or not (span := runs.pooled("sensitivity", transform)["interval"]):
        return []
    low, high = paper.usual[0], paper.usual[-1]
    place = "lies below" if span[1] < low else "lies above" if span[0] > high else "overlaps"
    return [
        f"That {place} the range that the paper found for five normally trained networks, "
        f"{number(low)} to {number(high)}. Its adversarially trained one has {number(paper.adversarial)}."
    ]


def _rigid(found: Attributions) -> bool:
    """Whether the poses only turn and shift the cloud, as the attacks of adversarial training do."""
    if found.matrices is None:
        return False
    linear = found.matrices[:, :3]
    return np.allclose(np.linalg.svd(linear, compute_uv=False)[:, :2], 1, atol=1e-3)  # a flat cloud has no third


def next_steps(runs: Runs) -> list[str]:
    """Backticks mark code."""
    if runs.barely_classifies:
        return [
            "Get the accuracy right first: check the weights, the order of the classes (`class_names`), the scale "
            "(`normalize`) and the up axis (`up`). If only these clouds are hard, analyse more (`clouds`)."
        ]
    steps, weak = [], graded(runs, WEAK)
    if weak:
        steps.append(
            f"If your real inputs meet {listed(weak, 'or')}, add such poses to the training data, or correct for "
            "them before the network. Then analyse again, and set the two side by side with `pcinterp compare`."
        )
    rigid = [name for name in weak if _rigid(runs.clouds[0].transforms[name])]
    if rigid and not runs.first.description["network"]["adversarial"]:
        steps.append(
            f"Adversarial training seeks out the worst turns and shifts, so it suits {listed(rigid)}. The config "
            "`gcnn_adv` has the paper's recipe, as in `pcinterp train --config modelnet10 --config gcnn_adv`."
        )
    if not weak and runs.first.transforms:
        steps.append("No weak point showed here. Try any other changes that your real inputs meet (`transforms`).")
    if not runs.labelled:
        steps.append("Give labels, to see whether the predictions are right.")
    if len(runs.clouds) < 10:
        steps.append("Analyse ten clouds or more (`clouds`) before you rely on these figures.")
    return steps
