"""What a 3D point-cloud classifier has learnt, from the Shapley values of a cloud's regions."""

from typing import TYPE_CHECKING

from pcinterp.imports import lazy_exports

if TYPE_CHECKING:
    from pcinterp import plot as plot
    from pcinterp.callback import AnalysisCallback as AnalysisCallback
    from pcinterp.errors import InputError as InputError
    from pcinterp.estimators.attribution import shapley as shapley
    from pcinterp.estimators.interaction import interactions as interactions
    from pcinterp.games.region_game import RegionGame as RegionGame
    from pcinterp.geometry.regions import partition as partition
    from pcinterp.networks.fast import FastPath as FastPath
    from pcinterp.networks.loading import load_network as load_network
    from pcinterp.networks.wrapping import wrap as wrap
    from pcinterp.pipeline.api import analyze as analyze
    from pcinterp.pipeline.explain import explain as explain
    from pcinterp.presentation.comparison import Comparison as Comparison
    from pcinterp.presentation.comparison import compare as compare
    from pcinterp.presentation.explanation import Explanation as Explanation
    from pcinterp.presentation.report import Report as Report
    from pcinterp.transforms.base import Transform as Transform
    from pcinterp.transforms.catalogue import PoseGrid as PoseGrid

__version__ = "0.2.0"

# Each name loads its module on first use, so that importing the package costs nothing.
_HOMES = {
    "AnalysisCallback": "callback",
    "Comparison": "presentation.comparison",
    "Explanation": "presentation.explanation",
    "FastPath": "networks.fast",
    "InputError": "errors",
    "PoseGrid": "transforms.catalogue",
    "RegionGame": "games.region_game",
    "Report": "presentation.report",
    "Transform": "transforms.base",
    "analyze": "pipeline.api",
    "compare": "presentation.comparison",
    "explain": "pipeline.explain",
    "interactions": "estimators.interaction",
    "load_network": "networks.loading",
    "partition": "geometry.regions",
    "plot": "plot",
    "shapley": "estimators.attribution",
    "wrap": "networks.wrapping",
}
__all__, __getattr__, __dir__ = lazy_exports(__name__, _HOMES)
