"""Turns a request into an analysis that is ready to run. All that can be refused is refused here."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcinterp.data.catalogue import identify
from pcinterp.errors import InputError
from pcinterp.fingerprints import fingerprint
from pcinterp.games.evaluator import Evaluator
from pcinterp.memory.datasets import Sampled
from pcinterp.networks.loading import LoadedNetwork
from pcinterp.networks.wrapping import Wrapped
from pcinterp.pipeline.accuracy import doubt_accuracy
from pcinterp.pipeline.analysis import Analysis
from pcinterp.pipeline.opening import Data, describe_preprocessing, is_path, open_request_data, open_request_network
from pcinterp.pipeline.probes import preflight_probes, witnesses
from pcinterp.pipeline.request import DataRequest, NetworkRequest, Request
from pcinterp.pipeline.selection import Selection, candidates
from pcinterp.pipeline.subject import Subject
from pcinterp.report.description import DataDescription, Description, NetworkDescription
from pcinterp.transforms.poses import Poses

_EMPTY_CLOUD = (
    "The network is undefined on the empty cloud, as one that divides by the cloud's radius is. "
    "There, every class is given the same score."
)


def prepare(request: Request) -> Analysis:
    """Opens the network and the data, chooses the clouds, makes their poses, and runs the preflight."""
    settings, wanted = request.settings, request.data
    network = open_request_network(request.network)
    data = open_request_data(wanted, network, built_by_name=bool(request.network.model))
    indices = candidates(data, wanted, network.classes)
    evaluator = Evaluator(
        _wrapped(network, request.network, data),
        data.load(indices[:1])[0],
        settings.fast,
        settings.precision,
        settings.chunk_size,
        request.network.device,
    )
    selection = Selection(data, indices, evaluator, network.classes)
    subjects = _subjects(selection, request)
    posed = {s: [Poses(transform, s.cloud, settings.seed) for transform in settings.transforms] for s in subjects}

    evaluator.check(preflight_probes(posed), [subject.points for subject in subjects])
    warnings = _accuracy_warnings(selection, wanted) + [_EMPTY_CLOUD] * evaluator.undefined_when_empty
    if not data.up and (upright := [transform.name for transform in settings.transforms if transform.needs_up]):
        warnings.append(f"The up axis is unknown, so {upright[0]} takes it to be z; `up` states it.")
    description: Description = {
        "network": _describe_network(network, request.network, evaluator),
        "data": _describe_data(selection, wanted),
        "settings": settings.describe(),
        "transforms": {transform.name: transform.describe() for transform in settings.transforms},
        "witnesses": witnesses(evaluator, posed),
        "warnings": warnings,
        "coalitions": None,
    }
    return Analysis(evaluator, posed, json.loads(json.dumps(description, default=repr)))


def _wrapped(loaded: LoadedNetwork, request: NetworkRequest, data: Data) -> Wrapped:
    """What is declared counts first, and then the form that the data's batches have."""
    given: Any = loaded.network
    own = given if isinstance(given, Wrapped) else Wrapped(given, "bnc", guessed=True)
    declared = request.input or (None if own.guessed else own.input)
    select = own.select if request.select is None else request.select
    form = declared or data.form or "bnc"
    return Wrapped(own.model, form, request.output or own.output, select, data.fields, guessed=declared is None)


def _subjects(selection: Selection, request: Request) -> list[Subject]:
    data, partitions = selection.data, request.data.partitions
    if partitions is not None and len(data.clouds) == 1 and len(partitions) > 1 and not np.ndim(partitions[0]):
        partitions = [partitions]  # one cloud's own
    if partitions is not None and len(partitions) != len(data.clouds):
        raise InputError(f"there are {len(data.clouds)} clouds but {len(partitions)} partitions in `regions`")
    chosen = selection.choose(request.data, request.settings.workload)
    clouds = data.load([index for index, _ in chosen])
    return [
        Subject(
            data.clouds.names[i], cloud, label, request.settings, None if partitions is None else partitions[i], data.up
        )
        for (i, label), cloud in zip(chosen, clouds, strict=True)
    ]


def _accuracy_warnings(selection: Selection, request: DataRequest) -> list[str]:
    """Files are prepared by us, so low accuracy stops the run. Clouds that are handed over are taken as they are."""
    if not (doubt := doubt_accuracy(selection)):
        return []
    if doubt.sure and selection.data.on_disk and not request.allow_low_accuracy:
        raise InputError(f"{doubt.message}. To go on, set `allow_low_accuracy`")
    return [f"{doubt.message[0].upper()}{doubt.message[1:]}."]


def weights_fingerprint(modules: torch.nn.Module) -> str:
    tensors = (tensor.detach().cpu() for tensor in chain(modules.parameters(), modules.buffers()))
    plain = (tensor.dequantize() if tensor.is_quantized else tensor.to_dense() for tensor in tensors)
    return fingerprint(*(tensor.flatten().view(torch.uint8).numpy() for tensor in plain))


def _describe_network(loaded: LoadedNetwork, request: NetworkRequest, evaluator: Evaluator) -> NetworkDescription:
    source: Any = request.source
    return {
        "arch": loaded.arch,
        "name": Path(source).name if is_path(source) else None,
        "weights": weights_fingerprint(evaluator.dense.modules),
        "options": loaded.options,
        "adversarial": loaded.adversarial,
        "route": evaluator.route,
        "arithmetic": evaluator.arithmetic,
    }


def _describe_data(selection: Selection, request: DataRequest) -> DataDescription:
    data = selection.data
    known: Any = request.source.known if isinstance(request.source, Sampled) else {}
    found: DataDescription = {
        "origin": Path(data.clouds.origin).absolute().name if data.on_disk else None,
        "split": request.split if data.on_disk else None,
        "source": None if data.take_all else fingerprint(list(data.clouds.names), data.clouds.labels),
        "dataset": data.clouds.dataset if data.on_disk else identify(selection.classes),
        "classes": None if selection.classes is None else list(map(str, selection.classes)),
        "labelled": selection.labelled,
        "up": data.up,
        "preprocessing": describe_preprocessing(data),
    }
    return found | known
