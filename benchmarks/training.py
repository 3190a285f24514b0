"""Training steps beside the textbook's, the share of loading, and the callback's overhead."""

import math
import os
import statistics
import time
from collections import defaultdict

import torch
import torch.nn.functional as F
import yaml
from pytorch_lightning.profilers import Profiler

from benchmarks.common import DEVICE, ROOT, SCRATCH, SHARED, TRAINED, checkpoint, clouds, ours, seconds, show, textbook
from datamodules import CloudData
from lightning_modules.motions import attack
from pcinterp.networks import BACKBONES
from pcinterp.recipes.training_cli import train

BATCH = 4 if DEVICE.type == "cpu" else 32
TIMED_STEPS = 4 if DEVICE.type == "cpu" else 40
MODELNET10_STEPS = 112  # in an epoch: 3,592 training clouds in batches of 32


def step_time(network: torch.nn.Module, adversarial: bool) -> float:
    points, labels = (torch.as_tensor(part).to(DEVICE) for part in clouds(BATCH))
    optimizer = torch.optim.SGD(network.train().parameters(), 1e-6)

    def step() -> None:
        inputs = torch.cat(attack(network, points, labels)) if adversarial else points
        optimizer.zero_grad()
        F.cross_entropy(network(inputs), labels.repeat(1 + adversarial)).backward()
        optimizer.step()

    return seconds(step, 1 if adversarial else 3, warm_up=not adversarial)


def loading_time() -> float:
    """Seconds a cloud."""
    loader = CloudData().train_dataloader()
    start = time.perf_counter()
    count = sum(len(labels) for _, labels in loader)
    return (time.perf_counter() - start) / count


def main() -> None:
    rows, loading = [], loading_time()
    for arch, adversarial in [*((arch, False) for arch in BACKBONES), ("gcnn", True)]:
        plain, own = (step_time(build(arch), adversarial) for build in (textbook, ours))
        cells = {"textbook": f"{plain:.3f} s", "ours": f"{own:.3f} s", "gain": f"{plain / own:.2f}×"}
        rows.append(
            {"network": "adversarial " * adversarial + arch, **cells, "loading": f"{loading * BATCH / own:.3%}"}
        )
    show(f"A training step at batch {BATCH}", rows)


def callback_overhead() -> None:
    """``pcinterp train --config gcnn``, cut short to a few steps, with every hook of the callback timed as it runs.

    The one analysis is the final one, whole, with its files and its offline W&B panels. Only the counts of steps and
    analyses are scaled up to the config's.
    """
    os.environ["WANDB_MODE"] = "offline"
    data = ["--config", "modelnet10", "--data.root", SHARED / "data/modelnet10"] if TRAINED else []
    short = ["--trainer.max_epochs", 1, "--trainer.limit_train_batches", TIMED_STEPS + 1, "--trainer.devices", 1]
    short += ["--trainer.limit_test_batches", 0, "--model.lr", 1e-6, "--model.init_from", checkpoint("gcnn")]
    arguments = ["--config", "gcnn", *data, *short, "--out", f"{SCRATCH.name}/run"]
    arguments += ["--trainer.profiler", f"{__name__}.Stopwatch"]
    cli = train(list(map(str, arguments)))

    spent, hook = cli.trainer.profiler.spent, "[Callback]AnalysisCallback.{}".format
    step = statistics.median(spent["run_training_batch"][1:])
    validation = sum(spent["[Strategy]SingleDeviceStrategy.validation_step"][cli.trainer.num_sanity_val_steps :])
    preflight, analysis = sum(spent.pop(hook("on_train_start"))), sum(spent.pop(hook("on_fit_end")))
    other_hooks = sum(sum(times) for name, times in spent.items() if name.startswith(hook(""))) / (TIMED_STEPS + 1)

    epochs = yaml.safe_load((ROOT / "configs/gcnn.yaml").read_text())["trainer"]["max_epochs"]
    analyses = math.ceil(epochs / cli.settings["analysis"]["every_n_epochs"])  # the last may be one at the end
    training = epochs * (MODELNET10_STEPS * step + validation)
    added = preflight + analyses * analysis + epochs * MODELNET10_STEPS * other_hooks
    passes = cli.config_init["fit"].analysis.report.summary()["coalitions"]
    row = {"step": f"{step:.3f} s", "validation": f"{validation:.1f} s", f"{epochs} epochs": f"{training:,.0f} s"}
    row |= {"preflight": f"{preflight:.1f} s", "analysis": f"{analysis:.0f} s", "passes": f"{passes:,}"}
    show(
        "The callback on the shipped GCNN config", [row | {"analyses": analyses, "overhead": f"{added / training:.1%}"}]
    )


class Stopwatch(Profiler):
    """Keeps the seconds of each call of each hook."""

    def __init__(self) -> None:
        super().__init__()
        self.began: dict[str, float] = {}
        self.spent: dict[str, list[float]] = defaultdict(list)

    def _now(self) -> float:
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def start(self, action_name: str) -> None:
        self.began[action_name] = self._now()

    def stop(self, action_name: str) -> None:
        self.spent[action_name].append(self._now() - self.began.pop(action_name))
