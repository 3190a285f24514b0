"""The means published by Shen, Ren, Liu and Zhang (NeurIPS 2021)."""

from dataclasses import dataclass

from pcinterp.report.result import Result
from pcinterp.transforms.catalogue import PAPER_TRANSFORMS, resolve_transforms

# Six sensitivities, then the correlations and the non-smoothness of the first three and the first two transforms.
_ROWS: dict[str, dict[str, tuple[float, ...]]] = {
    "modelnet10": {
        "pointnet": (0.159, 0.110, 0.024, 0.007, 0.010, 0.009, 0.648, 0.637, 0.473, 0.071, 0.029),
        "pointnet2": (0.171, 0.004, 0.054, 0.018, 0.026, 0.029, 0.811, 0.415, 0.592, 0.091, 0.041),
        "pointconv": (0.145, 2.3e-4, 0.027, 0.010, 0.015, 0.017, 0.601, 0.009, 0.473, 0.047, 0.056),
        "dgcnn": (0.174, 0.048, 0.020, 0.016, 0.022, 0.023, 0.788, 0.622, 0.494, 0.071, 0.031),
        "gcnn": (0.174, 0.050, 0.020, 0.017, 0.022, 0.023, 0.832, 0.610, 0.464, 0.083, 0.034),
        "adv-gcnn": (0.034, 0.007, 0.020, 0.022, 0.027, 0.029, 0.488, 0.298, 0.414, 0.029, 0.030),
    },
    "shapenet_part": {
        "pointnet": (0.107, 0.071, 0.023, 0.005, 0.004, 0.005, 0.528, 0.549, 0.538, 0.025, 0.016),
        "pointnet2": (0.142, 0.001, 0.044, 0.014, 0.014, 0.016, 0.629, 0.266, 0.543, 0.036, 0.022),
        "pointconv": (0.168, 1.4e-5, 0.053, 0.017, 0.016, 0.019, 0.739, -0.006, 0.617, 0.080, 0.040),
        "dgcnn": (0.141, 0.067, 0.020, 0.014, 0.013, 0.016, 0.725, 0.649, 0.458, 0.047, 0.026),
        "gcnn": (0.141, 0.072, 0.021, 0.014, 0.013, 0.016, 0.696, 0.682, 0.431, 0.050, 0.027),
        "adv-gcnn": (0.028, 0.009, 0.025, 0.028, 0.024, 0.028, 0.343, 0.255, 0.476, 0.054, 0.056),
    },
}
_PARTS: dict[str, slice] = {"sensitivity": slice(0, 6), "correlation": slice(6, 9), "non_smoothness": slice(9, 11)}
_ADVERSARIAL = "adv-gcnn"


@dataclass(frozen=True)
class Yardstick:
    """What the paper found for one measure and transform, on the same data set, regions and poses."""

    by_network: dict[str, float]
    same_network: str | None  # the paper's name for the network in hand, if it has that one

    @property
    def usual(self) -> list[float]:
        """The means of its normally trained networks, lowest first."""
        return sorted(mean for name, mean in self.by_network.items() if name != _ADVERSARIAL)

    @property
    def adversarial(self) -> float:
        return self.by_network[_ADVERSARIAL]


def yardsticks(report: Result, measure: str) -> dict[str, Yardstick]:
    """By transform, for those on which the paper ran the same experiment."""
    network, transforms = report.description["network"], report.description["transforms"]
    rows = _ROWS.get(report.description["data"]["dataset"] or "")
    if not rows or measure not in _PARTS or any(len(cloud.adjacency) != 32 for cloud in report.clouds):
        return {}
    name = f"adv-{network['arch']}" if network["adversarial"] else network["arch"]
    columns = zip(*(row[_PARTS[measure]] for row in rows.values()), strict=True)
    return {
        papers.name: Yardstick(dict(zip(rows, means, strict=True)), name if name in rows else None)
        for papers, means in zip(resolve_transforms(PAPER_TRANSFORMS), columns, strict=False)
        if papers.name in report.transforms and transforms[papers.name]["settings"] == papers.settings
    }
