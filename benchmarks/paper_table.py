"""The paper's ModelNet10 table under ``quick``, beside the reference computation and the published means.

On a CPU only GCNN and its adversarial twin are run. The results are kept in ``runs/paper_table``.
"""

import csv
import time

import numpy as np

import pcinterp
from benchmarks.common import DATA, DEVICE, ROOT, SHARED, TRAINED, ours, show
from pcinterp.presentation.published import yardsticks
from pcinterp.report.records import MEASURES
from pcinterp.report.summary import figures_by_cloud

ON_CPU = ("gcnn", "gcnn_adv")
ON_GPU = ("pointnet", "pointnet2", "pointconv", "dgcnn", *ON_CPU)
CLOUDS = 30


def _reference(network: str, names: list[str], measure: str, transform: str) -> np.ndarray:
    with (SHARED / "reference/metrics.csv").open() as file:
        rows = {
            row["name"]: row
            for row in csv.DictReader(file)
            if (row["network"], row["transform"]) == (network, transform)
        }
    return np.array([float(rows[name][measure]) for name in names if rows])


def main() -> None:
    if not TRAINED:
        print("The paper's table needs trained networks, and there are none.")
        return
    for network in ON_CPU if DEVICE.type == "cpu" else ON_GPU:
        out = ROOT / "runs/paper_table" / network
        resumed, start = out.exists(), time.perf_counter()
        report = pcinterp.analyze(ours(network), DATA, clouds=CLOUDS, interactions=False, out=out)
        elapsed, summary, rows = time.perf_counter() - start, report.summary(), []
        report.description["network"]["adversarial"] = network.endswith("_adv")  # a state dict does not say
        for measure in MEASURES:
            paper = {name: own.by_network[own.same_network] for name, own in yardsticks(report, measure).items()}
            for transform, entry in summary[measure].items():
                row = {"figure": f"{transform} {measure}", "ours": f"{entry['mean']:.3f}"}
                row |= {
                    "95% interval": "{:.3f} to {:.3f}".format(*entry["interval"]),
                    "paper": paper.get(transform, ""),
                }
                reference = _reference(network, [cloud.name for cloud in report.clouds], measure, transform)
                if len(reference):
                    gaps = figures_by_cloud(report.clouds, measure, transform)[:, 0] - reference
                    row |= {"reference": f"{reference.mean():.3f}", "gap": f"{gaps.mean():+.3f}"}
                    if measure != "correlation":
                        row["gap"] = f"{gaps.mean() / reference.mean():+.1%}"
                        row["nine in ten clouds"] = f"{np.quantile(np.abs(gaps / reference), 0.9):.1%}"
                rows.append(row)
        took = "resumed, so not timed" if resumed else f"{elapsed:.0f} s"
        show(f"{network}, {CLOUDS} clouds: {summary['coalitions']:,} coalitions, {took}", rows)
