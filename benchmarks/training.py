"""Training steps beside the textbook's, the share of loading, and the callback's overhead."""

import math
import time

import torch
import torch.nn.functional as F

from benchmarks.common import DEVICE, clouds, ours, seconds, show, textbook
from datamodules import CloudData
from lightning_modules.motions import attack
from pcinterp.networks import BACKBONES

BATCH = 4 if DEVICE.type == "cpu" else 32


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
        if (arch, adversarial) == ("gcnn", False):
            gcnn_cloud = own / BATCH
    show(f"A training step at batch {BATCH}", rows)
    callback_overhead(gcnn_cloud)


def callback_overhead(seconds_a_cloud: float) -> None:
    """The shipped GCNN config on ModelNet10: ten clouds every 20 epochs of 3,592, from one timed cloud."""
    import pcinterp

    network, sample = ours("gcnn"), clouds(1 if DEVICE.type == "cpu" else 10)
    analysis = seconds(
        lambda: pcinterp.analyze(network, *sample, preset="monitor"), 1, DEVICE.type != "cpu"
    ) * math.ceil(10 / len(sample[0]))
    training = 20 * 3592 * seconds_a_cloud
    show(
        "The callback, extrapolated",
        [
            {
                "analysis": f"{analysis:.0f} s",
                "20 epochs": f"{training:.0f} s",
                "overhead": f"{analysis / training:.1%}",
            }
        ],
    )
