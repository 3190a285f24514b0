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
    from pcinterp.presentation.tables import TITLES
    from pcinterp.presentation.wandb_panels import STEP_KEY
    from pcinterp.transforms.catalogue import PAPER_TRANSFORMS as TRANSFORMS

    def lines(keys: list[str]) -> list[Any]:
        return [panels.LinePlot(title=key.partition("/")[2], x=STEP_KEY, y=[key]) for key in keys]

    sections: dict[str, Any] = {
        "Latest sensitivities": [panels.BarPlot(metrics=[f"sensitivity/{name}" for name in TRANSFORMS])]
    }
    sections |= {title: lines([f"{measure}/{name}" for name in TRANSFORMS]) for measure, title in TITLES.items()}
    sections["Interactions"] = lines([f"interaction/original_{end}_order" for end in ("lowest", "highest")])
    sections["Accuracy"] = lines(["val/accuracy", "val/class_accuracy", "val/rotated_accuracy"])
    keys = ["clouds/attribution", *(f"clouds/{name}_sensitivity" for name in TRANSFORMS)]
    sections["Clouds"] = [panels.MediaBrowser(media_keys=[key]) for key in keys]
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
