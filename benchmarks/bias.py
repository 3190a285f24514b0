"""1,024 coalitions a pose against ten times as many, on the same eight poses each of rotation and scale."""

import pcinterp
from benchmarks.common import clouds, ours, show


def main() -> None:
    network, poses = ours("gcnn"), {"rotation_steps": 2, "scale_steps": 8}
    summaries = {}
    for budget in (10_240, 1024):
        settings = {"transforms": ["rotation", "scale"], "poses": poses, "budget": budget, "interactions": False}
        summaries[budget] = pcinterp.analyze(
            network, *clouds(2), full_table=True, **settings, out=f"runs/bias/{budget}"
        ).summary()
    rows = []
    for measure in ("sensitivity", "non_smoothness"):
        for transform, best in summaries[10_240][measure].items():
            means = {budget: summary[measure][transform]["mean"] for budget, summary in summaries.items()}
            cells = {f"{budget:,}": f"{mean:.4f} ({mean / best['mean'] - 1:+.1%})" for budget, mean in means.items()}
            rows.append({"figure": f"{transform} {measure}", **cells})
    show("GCNN on two clouds, by coalitions a pose", rows)
