"""The default interaction budget against the error of the paper's protocol, on the reference games."""

import numpy as np

import pcinterp
from benchmarks.common import SHARED, TRAINED, ours, show


def main() -> None:
    if not TRAINED:
        print("The interaction benchmark needs the reference answers.")
        return
    reference, data = np.load(SHARED / "reference/interactions.npz"), dict(np.load(SHARED / "data/modelnet10/test.npz"))
    rows = []
    for i, name in enumerate(reference["names"]):
        index = data["names"].tolist().index(name)
        estimate = pcinterp.interactions(
            pcinterp.RegionGame(ours("gcnn"), data["points"][index], data["labels"][index])
        )
        ratios = estimate.stderr.numpy() / np.interp(range(31), reference["paper_orders"], reference["paper_stderr"][i])
        gaps = (estimate.values.numpy() - reference["values"][i]) / np.hypot(
            estimate.stderr.numpy(), reference["stderr"][i]
        )
        cells = {
            "median": f"{np.median(ratios):.2f}",
            "worst": f"{ratios.max():.2f}",
            "orders above 1": int((ratios > 1).sum()),
        }
        rows.append(
            {"cloud": name, **cells, "reference within the 95% interval": f"{(np.abs(gaps) < 1.96).sum()} of 31"}
        )
    show("Our standard error over the paper's, across the 31 orders", rows)
