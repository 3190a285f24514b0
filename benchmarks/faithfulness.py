"""Deletion and insertion in the order of our attributions, beside gradient saliency and captum's occlusion."""

import numpy as np
import torch
from captum.attr import FeatureAblation, Saliency
from torch import Tensor

import pcinterp
from benchmarks.common import DEVICE, clouds, ours, show
from pcinterp.games.evaluator import log_odds
from pcinterp.networks import BACKBONES
from pcinterp.report.intervals import interval
from pcinterp.report.records import CloudResult, Faithfulness

CLOUDS = 10


def _peers(network: torch.nn.Module, result: CloudResult) -> dict[str, Tensor]:
    """Each region's score. Occlusion by region is captum's ``FeatureAblation``: its ``Occlusion`` slides a window."""
    points, regions = torch.from_numpy(result.points)[None].to(DEVICE), torch.from_numpy(result.regions).to(DEVICE)

    def value(clouds: Tensor) -> Tensor:
        return log_odds(network(clouds), result.label).float()

    with torch.no_grad():
        absent = points.mean(1, keepdim=True).expand_as(points)
        occluded = FeatureAblation(value).attribute(points, absent, feature_mask=regions[None, :, None])[0, :, 0]
    gradients = Saliency(value).attribute(points.clone().requires_grad_())[0].norm(dim=1)
    by_region = torch.zeros(len(result.adjacency), device=DEVICE)
    return {
        "occlusion": by_region.scatter(0, regions, occluded),
        "gradient saliency": by_region.index_add(0, regions, gradients),
    }


def _curves(game: pcinterp.RegionGame, scores: Tensor, at_random: np.ndarray) -> Faithfulness:
    inserted = (-scores.cpu()).argsort().argsort() < torch.arange(game.num_players + 1)[:, None]
    return Faithfulness(game(~inserted).numpy(), game(inserted).numpy(), at_random)


def main() -> None:
    rows = []
    for arch in BACKBONES:
        network, found = ours(arch), {}
        for result in pcinterp.analyze(network, *clouds(CLOUDS), transforms=[], interactions=False).clouds:
            game, own = pcinterp.RegionGame(network, result.points, result.label), result.faithfulness
            others = {
                name: _curves(game, scores, own.random_insertion) for name, scores in _peers(network, result).items()
            }
            for name, curves in ({"Shapley": own} | others).items():
                found.setdefault(name, []).append([curves.deletion_gain, curves.insertion_gain])
        for place, curve in enumerate(("deletion", "insertion")):
            gains = {name: np.array(own)[:, place] for name, own in found.items()}
            cells = {
                name: "{:.2f} ({:.2f} to {:.2f})".format(own.mean(), *interval(own)) for name, own in gains.items()
            }
            rows.append({"network": arch, "curve": curve, **cells})
    show(f"Mean gain in log-odds over a random order, on {CLOUDS} clouds, with 95% intervals", rows)
