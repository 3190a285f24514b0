"""Coalitions a second, beside the textbook forward pass and captum, and against the machine's matrix rate."""

from functools import partial

import torch
import torch.nn.functional as F
from captum.attr import ShapleyValueSampling

import pcinterp
from benchmarks.common import DEVICE, clouds, even_coalitions, ours, seconds, show, textbook
from pcinterp.games.evaluator import log_odds
from pcinterp.games.masking import masked, with_mean
from pcinterp.networks import BACKBONES

ON_CPU = DEVICE.type == "cpu"
BATCHES = (1, 2, 4, 8) if ON_CPU else (32, 64, 128, 256)


def matrix_rate() -> float:
    """The best FLOP/s that torch reaches here, in the precision of the fast path."""
    x, weight = (torch.randn(shape, device=DEVICE) for shape in ((4096, 512), (1024, 512)))
    if not ON_CPU:
        x = torch.randn(8192, 8192, device=DEVICE).half()
        return 2 * 8192**3 / seconds(lambda: x @ x, 10)
    image = x.view(1, 4096, 1, 512).permute(0, 3, 1, 2)
    times = seconds(lambda: x @ weight.T, 20), seconds(lambda: F.conv2d(image, weight[..., None, None]), 20)
    return 2 * 4096 * 512 * 1024 / min(times)


class _Counting:
    """Stands in for a backend, and counts the operations of the products that pass through."""

    def __init__(self, ops: object) -> None:
        self.ops, self.counts = ops, list[int]()

    def __getattr__(self, name: str) -> object:
        def counted(*arguments, **named):
            weights = sum(argument.weight.numel() for argument in arguments if hasattr(argument, "slope"))
            if name in ("linear", "linear_pool"):
                self.counts.append(len(arguments[0]) * weights)
            elif name == "group_max":
                self.counts.append(int(arguments[3].sum()) * weights)
            elif name == "group_mix":
                weights -= arguments[5].weight.numel()  # the first layer is not run on pairs
                self.counts.append(arguments[3].numel() * (weights + arguments[4].shape[2] * arguments[7].width))
            elif name == "nearest" and arguments[0].shape[1] > 3:
                self.counts.append(int(arguments[1].lengths.square().sum()) * arguments[0].shape[1])
            return getattr(self.ops, name)(*arguments, **named)

        return counted


def operations(game: pcinterp.RegionGame) -> float:
    """FLOP a coalition on the fast path."""
    scorer, coalitions = game.evaluator.collapsed, even_coalitions(66)
    path, counting = scorer.path, _Counting(scorer.path.ops)
    scorer.path = game.evaluator.dense.network.model.fast_path(counting, scorer.dtype)
    game(coalitions)
    scorer.path = path
    return 2 * sum(counting.counts) / len(coalitions)


@torch.no_grad()
def textbook_rate(network: torch.nn.Module, game: pcinterp.RegionGame) -> float:
    batch = masked(with_mean(game.points[None]), even_coalitions(2 * BATCHES[-1])[:, game.regions]).to(DEVICE)
    return max(
        len(batch) / seconds(lambda size=size: [network(part) for part in batch.split(size)], 1) for size in BATCHES
    )


def captum_rate(network: torch.nn.Module, game: pcinterp.RegionGame) -> float:
    points, regions = game.points[None].to(DEVICE), game.regions[None, :, None].to(DEVICE)
    method = ShapleyValueSampling(lambda x: log_odds(network(x), game.label).float())
    samples = 1 if ON_CPU else 8
    attribute = partial(
        method.attribute,
        points,
        points.mean(1, keepdim=True).expand_as(points),
        feature_mask=regions,
        n_samples=samples,
    )
    sizes = (1, 2, 4) if ON_CPU else (16, 32)  # it cannot batch across permutations
    return max(
        (32 * samples + 1) / seconds(partial(attribute, perturbations_per_eval=size), 1, size == sizes[0])
        for size in sizes
    )


def game_rate(game: pcinterp.RegionGame, count: int) -> float:
    game(even_coalitions(8))
    return count / seconds(partial(game, even_coalitions(count)), 2, warm_up=not ON_CPU)


def main() -> None:
    (points,), (label,) = clouds(1, skip=12)
    peak, rows = matrix_rate(), []
    for arch in BACKBONES:
        plain, game = textbook(arch), pcinterp.RegionGame(ours(arch), points, label)
        baseline, captum = textbook_rate(plain, game), captum_rate(plain, game)
        dense = game_rate(pcinterp.RegionGame(plain, points, label, fast=False), 32 if ON_CPU else 2048)
        rate = game_rate(game, (1024 if arch in ("pointnet", "dgcnn", "gcnn") else 330) if ON_CPU else 33_000)
        work = operations(game)
        rates = {"textbook": baseline, "captum": captum, "dense path": dense, "fast path": rate}
        rows.append(
            {"network": arch}
            | {name: f"{value:,.1f}" for name, value in rates.items()}
            | {
                "fast / textbook": f"{rate / baseline:.1f}×",
                "fast / best": f"{rate / max(baseline, captum, dense):.1f}×",
            }
            | {"dense / captum": f"{dense / captum:.2f}×"}
            | {"GFLOP": f"{work / 1e9:.2f}", "of matrix rate": f"{rate * work / peak:.0%}"}
        )
    show(
        f"Coalitions a second on {DEVICE}, {torch.get_num_threads()} threads; matrix rate {peak / 1e9:,.0f} GFLOP/s",
        rows,
    )
