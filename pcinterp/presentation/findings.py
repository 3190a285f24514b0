"""A few plain sentences, computed from a report's numbers."""

import math

import numpy as np

from pcinterp.presentation.tables import number, printable
from pcinterp.report.result import Result
from pcinterp.report.summary import pool


def _weakest(report: Result, entries: dict[str, dict]) -> list[str]:
    ranked = sorted(entries, key=lambda name: -entries[name]["mean"])
    weakest, top = ranked[0], entries[ranked[0]]
    sentences = [f"Attributions move most under {weakest}: sensitivity {number(top['mean'], top['stderr'])}."]
    if len(ranked) > 1 and (second := entries[ranked[1]])["mean"] > 0:
        if top["mean"] - second["mean"] < 1.96 * math.hypot(top["stderr"], second["stderr"]):
            sentences.append(f"Its lead over {ranked[1]} is within sampling error.")
        else:
            sentences.append(
                f"That is {top['mean'] / second['mean']:.1f} times as much as under {ranked[1]}, the next."
            )
    by_cloud = {cloud.name: pool([cloud], "sensitivity", weakest)["mean"] for cloud in report.clouds}
    worst = sorted(((mean, name) for name, mean in by_cloud.items() if mean is not None), reverse=True)[:3]
    if len(worst) > 1:
        sentences.append(
            f"The worst clouds under {weakest} are {', '.join(f'{name} ({mean:.3f})' for mean, name in worst)}."
        )
    return sentences


def findings(report: Result) -> list[str]:
    summary = report.summary()
    entries = {name: entry for name, entry in summary["sensitivity"].items() if entry["mean"] is not None}
    sentences = _weakest(report, entries) if entries else []
    if report.transforms and not entries:
        sentences.append("No sensitivity is defined: the network's output does not depend on the cloud.")
    if "rotation" in report.transforms and (correct := [c for c in report.clouds if c.predicted == c.label]):
        fooled = sum(bool(np.any(cloud.transforms["rotation"].predicted != cloud.label)) for cloud in correct)
        sentences.append(
            f"Some rotation changes the prediction for {fooled} of the {len(correct)} correctly classified clouds."
        )
    correlations = {name: entry for name, entry in summary["correlation"].items() if entry["mean"] is not None}
    if unclear := [name for name, entry in correlations.items() if abs(entry["mean"]) < 1.96 * entry["stderr"]]:
        sentences.append(f"The correlation under {', '.join(unclear)} is within sampling error of zero.")
    resolved = summary["interaction"]["original"]["resolved"]
    if not all(resolved):
        sentences.append(
            f"{resolved.count(False)} of the {len(resolved)} points of the interaction curve cannot be told from zero."
        )
    return [printable(sentence) for sentence in sentences]
