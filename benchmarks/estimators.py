"""Squared error against calls: ours, the paper's permutations, captum, and shapiq's RegressionMSR.

The games are live ones on clouds that played no part in tuning. shapiq needs Python 3.12; to include it, set
SHAPIQ_PYTHON to the interpreter of an environment that has shapiq and xgboost.
"""

import json
import os
import subprocess

import numpy as np
import torch
from captum.attr import ShapleyValueSampling
from matplotlib.figure import Figure

import pcinterp
from benchmarks.common import ROOT, SHARED, TRAINED, clouds, ours, show
from pcinterp.presentation.figures import COLOURS, style

BUDGETS = (512, 1024, 3100)
GAMES = ("gcnn", "pointnet", "gcnn", "pointnet", "pointnet", "gcnn")
TRUTH_BUDGET = 20_000


def by_captum(game: pcinterp.RegionGame, budget: int) -> torch.Tensor:
    method = ShapleyValueSampling(lambda kept: game(kept > 0.5))
    return method.attribute(torch.ones(1, 32), n_samples=(budget - 1) // 32, perturbations_per_eval=32)[0]


def by_shapiq(game: pcinterp.RegionGame, budget: int) -> torch.Tensor:
    """The peer asks for values over a pipe, a line of JSON at a time."""
    command = [os.environ["SHAPIQ_PYTHON"], ROOT / "benchmarks/shapiq_peer.py", str(budget)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        while "coalitions" in (message := json.loads(peer.stdout.readline())):
            print(json.dumps(game(torch.tensor(message["coalitions"])).tolist()), file=peer.stdin, flush=True)
    return torch.tensor(message["values"])


def geometric_mean(values: object) -> np.ndarray:
    return np.exp(np.log(values).mean(0))


def live_games() -> None:
    methods = {
        "pcinterp": lambda game, budget: pcinterp.shapley(game, budget).values,
        "permutations": lambda game, budget: pcinterp.shapley(game, budget, estimator="permutation").values,
        "captum": by_captum,
    } | ({"shapiq RegressionMSR": by_shapiq} if "SHAPIQ_PYTHON" in os.environ else {})
    errors, covered = {name: [] for name in methods}, []
    torch.manual_seed(0)
    for arch, points, label in zip(GAMES, *clouds(len(GAMES), skip=43), strict=True):
        game = pcinterp.RegionGame(ours(arch), points, label)
        truth = pcinterp.shapley(game, TRUTH_BUDGET, seed=1)
        for name, method in methods.items():
            errors[name].append(
                [float((method(game, b) - truth.values).square().sum() / truth.values.square().sum()) for b in BUDGETS]
            )
        estimate = pcinterp.shapley(game, seed=2)
        covered.append((estimate.values - truth.values).abs() < 1.96 * estimate.stderr.hypot(truth.stderr))
    means = {name: geometric_mean(values) for name, values in errors.items()}
    rows = [
        {"estimator": name}
        | {
            f"{b:,} calls": f"{e**0.5:.1%} ({e / own:.1f}×)"
            for b, e, own in zip(BUDGETS, values, means["pcinterp"], strict=True)
        }
        for name, values in means.items()
    ]
    show(f"Relative error in φ (and squared error over ours); our intervals cover {np.mean(covered):.1%}", rows)
    with style():
        figure = Figure(figsize=(6, 3.6), layout="constrained")
        axes = figure.add_subplot(xscale="log", yscale="log", xlabel="network calls", ylabel="relative error in φ")
        for (name, values), colour, marker in zip(means.items(), COLOURS, "osD^", strict=False):
            axes.plot(BUDGETS, values**0.5, marker=marker, color=colour, label=name)
        axes.minorticks_off()
        axes.set_xticks(BUDGETS, [f"{budget:,}" for budget in BUDGETS])
        axes.set_yticks(ticks := [0.05, 0.1, 0.2, 0.4], [f"{tick:.0%}" for tick in ticks])
        axes.legend()
        figure.savefig(ROOT / "docs/estimators.png", dpi=110)


def recorded_games(seed: int = 0) -> None:
    """The thirteen reference games, played live, as our design needs coalitions that were not recorded."""
    reference, data = np.load(SHARED / "reference/games.npz"), dict(np.load(SHARED / "data/modelnet10/test.npz"))
    gains, covered = [], []
    for i, (arch, name) in enumerate(zip(reference["networks"], reference["names"], strict=True)):
        index = data["names"].tolist().index(name)
        estimate = pcinterp.shapley(
            pcinterp.RegionGame(ours(arch), data["points"][index], data["labels"][index]), 3100, seed
        )
        error = estimate.values.numpy() - reference["shapley"][i]
        gains.append(reference["permutation_squared_error"][i] / (error**2).sum())
        covered.append(np.abs(error) < 1.96 * estimate.stderr.numpy())
    show(
        "The reference games at 3,100 calls",
        [{"gain over 100 permutations": f"{geometric_mean(gains):.1f}×", "coverage": f"{np.mean(covered):.1%}"}],
    )


def main() -> None:
    live_games()
    if TRAINED:
        recorded_games()
