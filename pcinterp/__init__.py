"""What a 3D point-cloud classifier has learnt, from the Shapley values of a cloud's regions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcinterp.callback import AnalysisCallback as AnalysisCallback
    from pcinterp.errors import InputError as InputError
    from pcinterp.estimators.attribution import shapley as shapley
    from pcinterp.estimators.interaction import interactions as interactions
    from pcinterp.games.region_game import RegionGame as RegionGame
    from pcinterp.geometry.poses import PoseGrid as PoseGrid
    from pcinterp.geometry.regions import partition as partition
    from pcinterp.networks.fast import FastPath as FastPath
    from pcinterp.networks.loading import load_network as load_network
    from pcinterp.networks.wrapping import wrap as wrap
    from pcinterp.pipeline.api import analyze as analyze
    from pcinterp.report import Report as Report

# Each name loads its module on first use, so that importing the package costs nothing.
_HOMES = {
    "AnalysisCallback": "callback",
    "FastPath": "networks.fast",
    "InputError": "errors",
    "PoseGrid": "geometry.poses",
    "RegionGame": "games.region_game",
    "Report": "report",
    "analyze": "pipeline.api",
    "interactions": "estimators.interaction",
    "load_network": "networks.loading",
    "partition": "geometry.regions",
    "shapley": "estimators.attribution",
    "wrap": "networks.wrapping",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pcinterp' has no attribute {name!r}")
    return getattr(import_module(f"pcinterp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
