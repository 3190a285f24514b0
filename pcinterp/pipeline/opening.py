"""Opens the network and the data of a request."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from torch import Tensor

from pcinterp.data.catalogue import class_names
from pcinterp.data.cloud_set import UNLABELLED, CloudSet
from pcinterp.data.layouts import BUILT_IN, open_clouds
from pcinterp.data.preprocessing import AXES, Preprocessing
from pcinterp.errors import MAX_POINTS, InputError, naming, require_choice, whole_number
from pcinterp.geometry.regions import as_cloud
from pcinterp.logs import log
from pcinterp.memory.arrays import is_arrays, read_arrays, with_labels
from pcinterp.memory.datasets import Sampled, read_dataset
from pcinterp.networks.loading import LoadedNetwork, open_custom_network, open_network
from pcinterp.networks.wrapping import Fields, Wrapped
from pcinterp.pipeline.request import DataRequest, NetworkRequest


def is_path(source: Any) -> bool:
    return isinstance(source, str | PathLike)


def open_request_network(request: NetworkRequest) -> LoadedNetwork:
    source: Any = request.source
    if request.model:
        adapter = {key: value for key in ("input", "output", "select") if (value := getattr(request, key)) is not None}
        loaded = open_custom_network(source, request.model, dict(request.options), adapter, request.weights_key)
    elif is_path(source):
        if given := [key for key in ("input", "output", "select") if getattr(request, key) is not None]:
            raise InputError(f"`{given[0]}` describes your own model, so it needs `model`")
        loaded = open_network(source, request.arch, dict(request.options), request.weights_key)
    elif request.arch or request.options or request.weights_key:
        raise InputError("`arch`, `options` and `weights_key` say how to open a checkpoint, but this is a network")
    else:
        loaded = _as_loaded(source)
    if request.device and (request.model or is_path(source)):
        loaded.network.to(request.device)
    return loaded if request.class_names is None else replace(loaded, classes=class_names(request.class_names))


def _as_loaded(network: Any) -> LoadedNetwork:
    """A network that ``load_network`` returned still knows what its file said."""
    model: Any = network.model if isinstance(network, Wrapped) else network
    if isinstance(origin := getattr(model, "origin", None), LoadedNetwork):
        changed = {name: vars(model)[name] for name in ("classes", "preprocessing") if name in vars(model)}
        return replace(origin, network=network, **changed)
    return LoadedNetwork(network, getattr(model, "__name__", type(model).__name__).lower().strip("<>"), {})


@dataclass(frozen=True)
class Data:
    """A source of clouds, and how they are brought to the network."""

    clouds: CloudSet
    preprocessing: Preprocessing | None  # None takes them as they are
    up: str | None  # of the clouds once they are prepared
    on_disk: bool = False
    take_all: bool = False  # arrays are all measured; of anything else, the preset's number is
    named_by_user: bool = False  # the labels came as text, so only the network's own names can number them
    form: str | None = None  # how its batches would be given to a model
    fields: Fields | None = None
    must_fit_the_ball: bool = False  # nobody said whether to normalise, so that must make no difference

    def load(self, indices: Sequence[int]) -> list[Tensor]:
        chosen, clouds = self.clouds.subset(indices), []
        arrays: Sequence[Any] = chosen.load(self.preprocessing) if self.preprocessing else chosen.items
        for name, array in zip(chosen.names, arrays, strict=True):
            with naming(f"cloud {name}"):
                clouds.append(as_cloud(array))
            if self.must_fit_the_ball and not _in_unit_ball(clouds[-1].numpy()):
                raise InputError(_SAY_HOW)
        return clouds


_SAY_HOW = (
    "say how your model's training data was prepared: `normalize=True` (centred, in the unit ball) or "
    "`normalize=False` (as in the files), and `points` if it takes a set number of points"
)


def _in_unit_ball(cloud: np.ndarray) -> bool:
    return np.array_equal(Preprocessing(None, True, None, cloud.shape[1])(cloud, None), cloud)


def open_request_data(request: DataRequest, network: LoadedNetwork, built_by_name: bool) -> Data:
    for key in ("up", "network_up"):
        if getattr(request, key) is not None:
            require_choice(f"`{key}`", getattr(request, key), AXES)
    return _from_disk(request, network, built_by_name) if is_path(request.source) else _from_memory(request, network)


def _given(request: DataRequest) -> dict[str, Any]:
    points = None if request.points is None else whole_number("`points`", request.points, 0, MAX_POINTS)
    given = {
        "num_points": points,
        "normalize": request.normalize,
        "up": request.network_up,
        "channels": request.channels,
    }
    return {key: value for key, value in given.items() if value is not None}


def _from_disk(request: DataRequest, network: LoadedNetwork, built_by_name: bool) -> Data:
    outputs = len(network.classes) if network.classes else network.options.get("num_classes")
    clouds = open_clouds(request.source, request.split, request.variant, outputs=outputs, **network.validation)
    if request.labels is not None and (clouds.labels != UNLABELLED).any():
        raise InputError(f"`label`: the clouds of {clouds.origin} have labels of their own")
    clouds, named = with_labels(replace(clouds, up=request.up or clouds.up), request.labels)

    known: dict[str, Any] = network.preprocessing | _given(request)
    if "normalize" not in known and built_by_name:
        raise InputError(_SAY_HOW)
    undecided = "normalize" not in known and request.source != BUILT_IN
    if clouds.up and not known.get("up"):
        known["up"] = "z" if request.up else clouds.up
        log.info("Assumed that the network was trained with %s up; `network_up` says otherwise.", known["up"])
    elif not clouds.up and request.network_up:
        log.warning(
            "The data's up axis is unknown, so the clouds are not turned to %s up; `up` states it.", known["up"]
        )
    known = {"normalize": not undecided} | known | {"num_points": known.get("num_points") or None}
    preprocessing = Preprocessing(**known)
    scaling = "in the unit ball" if preprocessing.normalize or undecided else "in their own units"
    turning = f", turned from {clouds.up} up to {preprocessing.up} up" * (clouds.up not in (None, preprocessing.up))
    log.info("Clouds are taken with %s points, %s%s.", preprocessing.num_points or "their own", scaling, turning)
    return Data(clouds, preprocessing, preprocessing.up, on_disk=True, named_by_user=named, must_fit_the_ball=undecided)


def _from_memory(request: DataRequest, network: LoadedNetwork) -> Data:
    """Nothing is done to these clouds unless it is asked for."""
    if arrays := is_arrays(request.source):
        sampled = Sampled(read_arrays(request.source, request.names))
    elif isinstance(request.source, Sampled):
        sampled = request.source
    else:
        everything = request.labels is not None or request.partitions is not None or bool(request.names)
        sampled = read_dataset(request.source, network.network, None if everything else request.clouds or 0)
    clouds, named = with_labels(sampled.clouds, request.labels)
    clouds = replace(clouds, up=request.up or clouds.up)

    given, preprocessing = _given(request), None
    wanted_up = request.network_up or network.preprocessing.get("up")
    if given.keys() - {"up"} or (request.up and wanted_up not in (None, request.up)):
        as_they_are: dict[str, Any] = {"normalize": False, "channels": np.shape(clouds.items[0])[-1]}  # type: ignore[arg-type]
        turned: dict[str, Any] = {
            "up": wanted_up if request.up else None,
            "num_points": given.get("num_points") or None,
        }
        preprocessing = Preprocessing(**as_they_are | given | turned)
    up = (preprocessing and preprocessing.up) or clouds.up or wanted_up
    named = named or (sampled.named and request.labels is None)
    return Data(clouds, preprocessing, up, False, arrays, named, sampled.form, sampled.fields)


def describe_preprocessing(data: Data) -> dict[str, Any]:
    return asdict(data.preprocessing) if data.preprocessing else {}
