"""Analyses a Trainer's module as it is at the moment, on clouds that stay the same, and leaves no trace on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Number
from operator import attrgetter
from typing import Any, TypeVar

from pcinterp.callback.samples import first_loader, read_samples
from pcinterp.callback.team import Team
from pcinterp.errors import InputError, require_choice
from pcinterp.games.isolation import isolated
from pcinterp.logs import duration, log, silenced
from pcinterp.memory.batches import Unpack
from pcinterp.memory.datasets import Sampled
from pcinterp.pipeline.analysis import Analysis
from pcinterp.pipeline.builder import prepare, weights_fingerprint
from pcinterp.pipeline.request import DataRequest, NetworkRequest, Request
from pcinterp.pipeline.settings import Settings
from pcinterp.presentation.report import Report
from pcinterp.transforms.catalogue import resolve_transforms

T = TypeVar("T")

_SETTINGS = [*(setting.name for setting in fields(Settings) if setting.name != "transforms"), "poses", "regions"]


def make_settings(transforms: Sequence[Any] | Mapping[str, Any] | None, given: Mapping[str, Any]) -> Settings:
    keywords = dict(given)
    for key in keywords:
        require_choice("a key of `settings`", key, _SETTINGS)
    if (regions := keywords.pop("regions", None)) is not None:
        if not isinstance(regions, Number):
            raise InputError("`regions` must be a number here, as the callback chooses the clouds")
        keywords["num_regions"] = regions
    return Settings(transforms=resolve_transforms(transforms, keywords.pop("poses", None)), **keywords)


@dataclass(frozen=True)
class Target:
    """What to analyse. Each field is the argument of that name of :class:`pcinterp.AnalysisCallback`."""

    network: str | Callable[[Any], Any] | None
    input: str | None
    output: str | None
    select: int | str | None
    clouds: int | None
    unpack: Unpack | None
    up: str | None

    def network_in(self, module: Any) -> Any:
        if not isinstance(self.network, str):
            return self.network(module) if self.network else module
        try:
            return attrgetter(self.network)(module)
        except AttributeError:
            parts = ", ".join(name for name, _ in module.named_children()) or "none"
            raise InputError(f"`network`: the module has no {self.network!r}; its parts are {parts}") from None

    def request(self, module: Any, sampled: Sampled, settings: Settings) -> Request:
        network = NetworkRequest(
            self.network_in(module),
            input=self.input,
            output=self.output,
            select=self.select,
            class_names=sampled.known.get("classes") if sampled.named else None,
            device=module.device,
        )
        sampled = replace(sampled, clouds=replace(sampled.clouds, up=self.up or sampled.clouds.up))
        return Request(network, DataRequest(sampled, clouds=self.clouds), settings)


class Analyst:
    """All ranks make one, and call its methods together. Each call succeeds on all of them or raises on all."""

    def __init__(self, trainer: Any, target: Target, split: str) -> None:
        self.trainer, self.module, self.target = trainer, trainer.lightning_module, target
        self.team = Team(distributed=trainer.world_size > 1)
        self.sampled: Sampled | None = self._apart(lambda: self._read(split))
        self._said: set[str] = set()
        self._announced_route: str | None = None

    def _apart(self, work: Callable[[], T]) -> T:
        """Apart from training, whose modes, buffers and random generators are put back."""

        def undisturbing() -> T:
            with isolated(self.module, self.module.device, ieee=False):
                return work()

        return self.team.together(undisturbing)

    def _read(self, split: str) -> Sampled | None:
        if (loader := first_loader(self.trainer, split)) is None:
            return None
        network, target = self.target.network_in(self.module), self.target
        return self.team.first(
            partial(read_samples, self.trainer, loader, split, network, target.clouds, target.unpack)
        )

    def _prepare(self, settings: Settings) -> Analysis:
        assert self.sampled
        self.team.share_buffers(self.module)
        with silenced(True):  # what matters of it is in the route and the warnings
            return prepare(self.target.request(self.module, self.sampled, settings))

    def _say(self, lines: Sequence[str]) -> None:
        for line in lines if self.trainer.is_global_zero else ():
            if line not in self._said:
                self._said.add(line)
                log.warning("%s", line)

    def rehearse(self, settings: Settings) -> str:
        """Runs the preflight, which refuses all that can be foreseen. Gives the route and the cost in words."""

        def work() -> str:
            analysis = self._prepare(settings)
            evaluator, passes, clouds = analysis.evaluator, analysis.coalitions, len(analysis.subjects)
            self._announced_route = evaluator.route
            # Nothing is wrong with low accuracy before training.
            self._say([line for line in analysis.description["warnings"] if not line.startswith("Accuracy")])
            return (
                f"{passes:,} passes on {clouds} cloud{'s' * (clouds > 1)}, by {evaluator.describe_route()}, "
                f"on {self.team.size} × {evaluator.device.type}: {duration(analysis.seconds(passes, self.team.size))}"
            )

        return self._apart(work)

    def analyse(self, settings: Settings, quietly: bool = False) -> Report:
        def work() -> Report:
            analysis = self._prepare(settings)
            if self._announced_route not in (None, analysis.evaluator.route):
                self._say([f"This analysis goes by {analysis.evaluator.describe_route()}."])
            with silenced(not self.trainer.is_global_zero):
                report = analysis.run(self.team, progress=bool(self.trainer.progress_bar_callback), announce=False)
            self._say([] if quietly else report.warnings)
            return report

        return self._apart(work)

    def weights(self) -> str:
        """A fingerprint of those of the first rank."""
        return self.team.first(lambda: weights_fingerprint(self.module))
