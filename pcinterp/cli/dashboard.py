"""``pcinterp dashboard``."""

import argparse
from typing import Any

from pcinterp.errors import InputError, blaming


def build_workspace(entity: str, project: str) -> Any:
    try:
        from wandb_workspaces import workspaces
        from wandb_workspaces.reports import v2 as panels
    except ImportError as error:
        raise InputError("needs the wandb-workspaces package: pip install wandb-workspaces") from error
    from pcinterp.presentation.logged import interval_keys
    from pcinterp.presentation.wandb_panels import STEP_KEY
    from pcinterp.transforms.catalogue import PAPER_TRANSFORMS as TRANSFORMS

    def lines(title: str, keys: list[Any]) -> Any:
        return panels.LinePlot(title=title, x=STEP_KEY, y=keys)

    def with_interval(title: str, key: str) -> Any:
        return lines(f"{title}, with its 95% interval", [key, *interval_keys(key)])

    def beside_accuracy(name: str) -> list[Any]:
        """A network that has learnt nothing is insensitive too."""
        accuracies = ["pose_accuracy/clean", f"pose_accuracy/{name}_mean", f"pose_accuracy/{name}_worst"]
        return [
            with_interval(f"Sensitivity to {name}", f"sensitivity/{name}"),
            lines(f"Accuracy under {name}", accuracies),
        ]

    def chart(key: str) -> Any:
        fields = {name: name for name in ("step", "lineKey", "lineVal")}  # the columns of wandb.plot.line_series
        query, strings = {"summaryTable": {"tableKey": f"{key}_table"}}, {"title": key, "xname": "order"}
        return panels.CustomChart(
            query=query, chart_name="wandb/lineseries/v0", chart_fields=fields, chart_strings=strings
        )

    sections: dict[str, list[Any]] = {
        "Latest": [panels.WeavePanelSummaryTable(table_name="report/table")],
        "Sensitivity": [plot for name in TRANSFORMS for plot in beside_accuracy(name)],
        "Correlation": [with_interval(name, f"correlation/{name}") for name in TRANSFORMS],
        "Non-smoothness": [with_interval(name, f"non_smoothness/{name}") for name in TRANSFORMS],
        "Interactions": [
            *(with_interval(f"{end} order", f"interaction/original_{end}_order") for end in ("lowest", "highest")),
            *(chart(f"interaction/{name}") for name in ("curves", "original_by_epoch", "adversarial_by_epoch")),
        ],
        "Accuracy": [lines(name, [f"val/{name}"]) for name in ("accuracy", "class_accuracy", "rotated_accuracy")],
    }
    keys = ["clouds/attribution", *(f"clouds/{name}_sensitivity" for name in TRANSFORMS)]
    sections["Clouds"] = [panels.MediaBrowser(media_keys=[key]) for key in keys]
    sections["Report"] = [panels.MediaBrowser(media_keys=["report/page"])]
    content = [workspaces.Section(name=name, panels=plots, is_open=True) for name, plots in sections.items()]
    return workspaces.Workspace(entity=entity, project=project, name="pcinterp", sections=content)


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("pcinterp dashboard", description="Build a W&B workspace that compares runs.")
    parser.add_argument("entity", help="your W&B user or team")
    parser.add_argument("project", nargs="?", default="pcinterp")
    args = parser.parse_args(arguments)
    workspace = build_workspace(args.entity, args.project)

    import wandb

    if not wandb.login(prompt=False, verify=False):
        raise InputError("a dashboard lives on the W&B server, so it needs an API key: run wandb login")
    with blaming(f"{args.entity}/{args.project}", "W&B did not save the workspace"):
        print(workspace.save().url)
