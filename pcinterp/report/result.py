"""Everything that one analysis found."""

from dataclasses import dataclass
from typing import Any

from pcinterp.report.description import Description, SettingsDescription
from pcinterp.report.intervals import share_interval
from pcinterp.report.records import CURVES, MEASURES, CloudResult
from pcinterp.report.summary import pool, pool_accuracy, pool_curve, pool_faithfulness

FORMAT = 2


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """All that is shown or saved is read from this. :class:`pcinterp.Report` adds the showing and saving."""

    description: Description
    clouds: list[CloudResult]

    @property
    def settings(self) -> SettingsDescription:
        return self.description["settings"]

    @property
    def transforms(self) -> list[str]:
        return self.settings["transforms"]

    @property
    def labelled(self) -> bool:
        """If not, each cloud is scored for its predicted class, and a pose is right if it keeps that prediction."""
        return self.description["data"]["labelled"]

    @property
    def warnings(self) -> list[str]:
        return self.description["warnings"]

    def class_name(self, label: int) -> str:
        classes = self.description["data"]["classes"] or ()
        return classes[label] if label < len(classes) else str(label)

    def summary(self) -> dict[str, Any]:
        """The content of ``summary.json``; see ``docs/results.md``."""
        right = [cloud.predicted == cloud.label for cloud in self.clouds]
        return {
            "format": FORMAT,
            "preset": self.settings["preset"],
            "clouds": len(self.clouds),
            "accuracy": sum(right) / len(right) if self.labelled else None,
            "accuracy_interval": share_interval(right) if self.labelled else None,
            "coalitions": self.description["coalitions"],
            "route": self.description["network"]["route"],
            "warnings": list(self.warnings),
            **{measure: {name: pool(self.clouds, measure, name) for name in self.transforms} for measure in MEASURES},
            "pose_accuracy": {name: pool_accuracy(self.clouds, name) for name in self.transforms},
            "faithfulness": pool_faithfulness(self.clouds),
            "interaction": {name: pool_curve(self.clouds, name) for name in CURVES},
        }
