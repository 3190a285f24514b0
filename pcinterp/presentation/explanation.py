"""One cloud's attribution."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pcinterp.presentation.ply import write_cloud
from pcinterp.presentation.report import Report
from pcinterp.presentation.scene import AZIMUTH, ELEVATION
from pcinterp.presentation.wording import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Explanation:
    """What :func:`pcinterp.explain` found. In a notebook it draws itself.

    Attributes:
        values: (n,) each region's Shapley value, in log-odds. They sum to the cloud's score minus the empty cloud's.
        stderr: (n,) their standard errors, from the sampling of coalitions.
        regions: (N,) each point's region, so that ``values[regions]`` has a value for each point.
        points: (N, C) the cloud as the network was given it.
        label: the class that is explained.
        predicted: the class that the network predicts.
        faithfulness: the ``deletion`` and ``insertion`` curves, and those of a random order.
        route: ``collapsed`` if a fast path did the work, and else ``dense``.
        report: the same as a :class:`pcinterp.Report`, for :mod:`pcinterp.plot`.

    Example:
        >>> import pcinterp, torch
        >>> found = pcinterp.explain(lambda x: x.amax(1), torch.randn(64, 3), regions=4)
        >>> found.values[found.regions].shape
        (64,)
        >>> found.to_ply("cloud.ply")
    """

    def __init__(self, report: Report) -> None:
        self.report, (cloud,) = report, report.clouds
        self.values: np.ndarray = cloud.original.shapley[0]
        self.stderr: np.ndarray = cloud.original.stderr[0]
        self.regions, self.points, self.faithfulness = cloud.regions, cloud.points, cloud.faithfulness
        self.label, self.predicted = cloud.label, cloud.predicted
        self.route = report.description["network"]["route"]

    def __repr__(self) -> str:
        label, predicted = (shortened(self.report.class_name(own)) for own in (self.label, self.predicted))
        return f"Explanation({len(self.values)} regions, for class {label}, predicted {predicted}, {self.route} route)"

    def _repr_png_(self) -> Any:
        return self.plot()._repr_png_()  # type: ignore[attr-defined]

    def plot(
        self,
        *,
        limit: float | None = None,
        azimuth: float = AZIMUTH,
        elevation: float = ELEVATION,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """The cloud with its regions in colour. The keywords are those of :func:`pcinterp.plot.cloud`."""
        from pcinterp.plot import cloud

        return cloud(self.report, limit=limit, azimuth=azimuth, elevation=elevation, ax=ax)

    def to_frame(self) -> "DataFrame":
        """A pandas frame with a row for each region."""
        return self.report.to_frame("region")

    def to_ply(self, path: str | PathLike[str]) -> None:
        """Write the coloured cloud, with the values as scalar fields, for MeshLab or CloudCompare."""
        write_cloud(self.report.clouds[0], Path(path))
