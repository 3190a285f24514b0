"""Each preset's filled-in tables against the full ones, on tables that played no part in the design.

Recording the full tables takes about an hour on two cores. They are kept in ``runs/tables`` for the next time.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

import pcinterp
from benchmarks.common import ROOT, TRAINED, named_cloud, ours, show
from pcinterp.estimators.attribution import shapley_plan
from pcinterp.estimators.plans import Estimate
from pcinterp.estimators.sharing.coalition_prior import coalition_prior
from pcinterp.estimators.sharing.filling import fill_in
from pcinterp.estimators.sharing.staircase import order_games, staircase
from pcinterp.games.evaluator import log_odds
from pcinterp.games.play import Play
from pcinterp.geometry.cloud import Cloud
from pcinterp.geometry.regions import adjacency
from pcinterp.metrics import functional
from pcinterp.pipeline.settings import Settings
from pcinterp.transforms.catalogue import PAPER_TRANSFORMS, resolve_transforms
from pcinterp.transforms.poses import Block, Poses

PLAN = shapley_plan(32, 1024, 0)
CASES = {
    ("pointnet", "chair_0892"): ("rotation",),
    ("pointnet", "table_0394"): ("translation", "scale", "linearity", "scattering"),
    ("gcnn", "monitor_0467"): ("rotation", "translation"),
    ("gcnn", "sofa_0683"): ("scale", "linearity", "planarity", "scattering"),
    ("gcnn", "table_0395"): ("scale", "linearity"),
    ("dgcnn", "toilet_0346"): ("rotation", "scale", "linearity", "planarity"),
}


def block_of(points: Tensor, transform: str) -> Block:
    return Poses(resolve_transforms(transform)[0], Cloud(points, pcinterp.partition(points))).blocks[0]


def filled(table: Tensor, block: Block, preset: str) -> Estimate:
    """What the preset estimates from its part of ``table``, whose first row is the original pose."""
    order, places = order_games(block.distances)
    passes = Settings(preset).passes_for(block.poses.transform, len(block), 32)
    counts = staircase(PLAN, len(order) - 1, int(passes))
    if (counts == 1024).all():
        return PLAN.estimate(table[1:])
    played = table[order][:, coalition_prior(PLAN).order]
    played[1:][torch.arange(1024) >= counts[:, None]] = torch.nan
    estimate = fill_in(PLAN, played, counts, block.distances[order][:, order]).estimate
    return Estimate(estimate.values[places], estimate.stderr[places], estimate.draws[places])


@cache
def _game(network: str, name: str) -> tuple[pcinterp.RegionGame, Tensor]:
    game = pcinterp.RegionGame(ours(network), *named_cloud(name), precision="float32")
    return game, game(PLAN.coalitions)


def _full_table(network: str, name: str, block: Block) -> Tensor:
    (game, original), path = (
        _game(network, name),
        ROOT / f"runs/tables/{network}-{name}-{block.poses.transform.name}.npz",
    )
    if not path.exists():
        (logits,) = game.evaluator.logits([Play.every(block.make(), game.regions, PLAN.coalitions)])
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, values=log_odds(logits, game.label).view(len(block), -1).float().cpu())
    return torch.cat([original[None], torch.from_numpy(np.load(path)["values"])]).double()


def _errors(found: Estimate, full: Estimate, neighbours: Tensor) -> dict[str, float]:
    """The truth is not known, so for coverage it is the full table's estimate less one of that table's error draws."""
    ours_, theirs = functional.sensitivity(found.values), functional.sensitivity(full.values)
    own_draws, their_draws = (functional.sensitivity(e.values + e.draws.transpose(0, 1)) for e in (found, full))
    misses = found.values - full.values + full.draws.transpose(0, 1).roll(1, 0)
    region_misses = ours_ - theirs + their_draws - their_draws.mean(0)
    figures = {
        "ours": ours_.mean(),
        "full": theirs.mean(),
        "by region": (ours_ - theirs).norm() / theirs.norm(),
        "correlation": functional.correlation(found.values) - functional.correlation(full.values),
        "our smoothness": functional.non_smoothness(found.values, neighbours),
        "full smoothness": functional.non_smoothness(full.values, neighbours),
        "φ covered": (misses.abs() < 1.96 * found.stderr).double().mean(),
        "regions covered": (region_misses.abs() < 1.96 * own_draws.std(0)).double().mean(),
    }
    return {name: float(value) for name, value in figures.items()}


def _rows(by_group: dict[str, list[dict[str, float]]]) -> Iterator[dict[str, object]]:
    for group, tables in by_group.items():
        column = {name: np.array([table[name] for table in tables]) for name in tables[0]}
        yield {
            "tables of": group,
            "tables": len(tables),
            "mean": f"{column['ours'].sum() / column['full'].sum() - 1:+.1%}",
            "nine in ten": f"{np.quantile(np.abs(column['ours'] / column['full'] - 1), 0.9, method='higher'):.1%}",
            "by region, mean and worst": f"{column['by region'].mean():.0%}, {column['by region'].max():.0%}",
            "correlation": f"{column['correlation'].mean():+.3f}",
            "non-smoothness": f"{column['our smoothness'].sum() / column['full smoothness'].sum() - 1:+.1%}",
            "coverage of φ, regions": f"{column['φ covered'].mean():.0%}, {column['regions covered'].mean():.0%}",
        }


def main() -> None:
    if not TRAINED:
        print("Sharing between poses is measured on trained networks, and there are none.")
        return
    results: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
    for transform in PAPER_TRANSFORMS:
        for network, name in (case for case, transforms in CASES.items() if transform in transforms):
            points, _ = named_cloud(name)
            table = _full_table(network, name, block := block_of(points, transform))
            full, neighbours = PLAN.estimate(table[1:]), adjacency(points, block.poses.cloud.regions)
            for preset in ("quick", "paper", "monitor"):
                errors = _errors(filled(table, block, preset), full, neighbours)
                results[preset][transform].append(errors)
                results[f"{preset}, by network"][network].append(errors)
    for title, by_group in results.items():
        show(f"Errors against the full table: {title}", list(_rows(by_group)))
