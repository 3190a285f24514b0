"""What ``pcinterp analyze`` does with its arguments."""

import logging
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from pcinterp.cli.devices import launch, leave
from pcinterp.cli.selection import Selection
from pcinterp.data.catalogue import class_names
from pcinterp.data.cloud_set import UNLABELLED, CloudSet
from pcinterp.data.layouts import open_clouds
from pcinterp.data.preprocessing import Preprocessing
from pcinterp.errors import InputError
from pcinterp.games.evaluator import Evaluator
from pcinterp.networks.loading import LoadedNetwork, open_custom_network, open_network
from pcinterp.pipeline.analysis import Analysis
from pcinterp.pipeline.api import make_settings
from pcinterp.pipeline.settings import Settings
from pcinterp.pipeline.subject import Subject
from pcinterp.pipeline.workers import Ranks
from pcinterp.presentation.findings import findings
from pcinterp.presentation.tables import report_tables
from pcinterp.report.folder import ResultFolder

log = logging.getLogger(__name__)


def _settings(args: Namespace) -> Settings:
    same = ("budget", "interaction_budget", "seed", "estimator", "precision", "chunk_size")
    return make_settings(
        args.preset,
        args.transforms,
        num_regions=args.regions,
        interactions=not args.no_interactions,
        poses=dict(args.pose),
        fast=not args.dense,
        **{name: getattr(args, name) for name in same},
    )


def _network(args: Namespace) -> LoadedNetwork:
    adapter = {name: value for name in ("input", "output", "select") if (value := getattr(args, name)) is not None}
    if args.model:
        return open_custom_network(args.checkpoint, args.model, dict(args.option), adapter)
    if adapter:
        raise InputError(f"--{next(iter(adapter))} describes your own model, so it needs --model")
    return open_network(args.checkpoint, args.arch, dict(args.option))


def _preprocessing(args: Namespace, loaded: LoadedNetwork, source: CloudSet) -> Preprocessing:
    given = {"num_points": args.points, "normalize": args.normalize, "up": args.network_up, "channels": args.channels}
    known = loaded.preprocessing | {name: value for name, value in given.items() if value is not None}
    if "normalize" not in known:
        raise InputError(
            "say how your model's training data was prepared: --normalize (centred, in the unit ball) or "
            "--no-normalize (as in the files), and --points N if it takes a set number of points"
        )
    if source.up and not known.get("up"):
        known["up"] = "z" if args.up else source.up
        log.info("Assumed that the network was trained with %s up; --network-up says otherwise.", known["up"])
    known["num_points"] = known.get("num_points") or None
    preprocessing = Preprocessing(**known)
    scaling = "in the unit ball" if preprocessing.normalize else "in their own units"
    turning = (
        f", turned from {source.up} up to {preprocessing.up} up" if source.up not in (None, preprocessing.up) else ""
    )
    log.info("Clouds are taken with %s points, %s%s.", preprocessing.num_points or "their own", scaling, turning)
    return preprocessing


def _prepare(args: Namespace, settings: Settings, loaded: LoadedNetwork) -> tuple[Analysis, Selection]:
    classes = loaded.classes
    if args.class_names:
        classes = class_names(args.class_names)
    outputs = len(classes) if classes else loaded.options.get("num_classes")
    source = open_clouds(args.data, args.split, outputs=outputs, **loaded.validation)
    source = replace(source, up=args.up or source.up)
    preprocessing = _preprocessing(args, loaded, source)
    evaluator = Evaluator(loaded.network, settings.fast, settings.precision, settings.chunk_size)
    selection = Selection(source, preprocessing, evaluator, classes, args)
    selection.check_accuracy()
    subjects = _subjects(selection, selection.choose(settings.workload.clouds_per_class), settings)
    name = Path(args.checkpoint or "").name
    network = {"name": name, "arch": loaded.arch, "options": loaded.options, "adversarial": loaded.adversarial}
    data = {"dataset": source.dataset, "classes": selection.classes, "preprocessing": asdict(preprocessing)}
    return Analysis(evaluator, subjects, settings, network, data), selection


def _subjects(selection: Selection, indices: list[int], settings: Settings) -> list[Subject]:
    chosen = selection.source.subset(indices)
    clouds = zip(chosen.names, chosen.load(selection.preprocessing), map(selection.label_of, indices), strict=True)
    return [Subject(name, cloud, label, settings) for name, cloud, label in clouds]


def analyze_checkpoint(args: Namespace) -> None:
    settings = _settings(args)
    device = launch(args.accelerator, args.devices)
    ranks, folder = Ranks(distributed=True), ResultFolder(args.out)
    if ranks.rank:
        logging.getLogger("pcinterp").setLevel(logging.ERROR)
    try:
        loaded = ranks.own(lambda: _network(args))
        loaded.network.to(device)
        analysis, selection = ranks.own(lambda: _prepare(args, settings, loaded))
        names = list(selection.source.names)

        def in_source(name: str) -> str | None:
            return _subjects(selection, [names.index(name)], settings)[0].fingerprint if name in names else None

        analysis.claim(folder, ranks, in_source)
        count, correct = len(analysis.subjects), analysis.correct
        if (selection.labels == UNLABELLED).all():
            log.info("Accuracy is unknown: with no --label, each cloud is scored for its predicted class.")
        else:
            log.info("Accuracy on the chosen clouds: %.0f%% (%d of %d).", 100 * correct / count, correct, count)
        route = f"the {analysis.evaluator.route} path, on {ranks.size} × {device.type}"
        log.info("Preset %s plans about %s coalitions, by %s.", settings.preset, f"{analysis.coalitions:,}", route)
        report = analysis.run(ranks, folder, progress=True)
    except InputError:
        if ranks.rank:  # rank 0 has the same error, and fails for all; a launcher would kill it before it could speak
            return
        raise
    finally:
        leave()
    if ranks.rank == 0:
        print("", *(table.text() for table in report_tables(report)), "\n".join(findings(report)), sep="\n\n")
        if args.wandb:
            from pcinterp.presentation.wandb_panels import log_analysis

            log_analysis(report, folder.path, args.wandb)
        print(f"\nReport: {folder.path / 'report.html'}")
