"""Opens checkpoints and state dicts without running any code from them."""

import logging
import sys
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from pcinterp.errors import InputError, blaming, naming, require_choice
from pcinterp.imports import resolve_local
from pcinterp.networks.published import import_state, matching_architectures, published_prefixes
from pcinterp.networks.registry import BACKBONES, build_backbone, resolve_options
from pcinterp.networks.unpickling import read_content
from pcinterp.networks.weight_sets import State, all_weights, best_prefixes, choose, plain_names, prefixes_of, under
from pcinterp.networks.wrapping import wrap

CHECKPOINT_KEY = "pcinterp"
CHECKPOINT_FORMAT = 1
_USUAL_PREPROCESSING = {"num_points": 1024, "normalize": True, "up": None}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedNetwork:
    """A network in eval mode, and what its file says about it."""

    network: nn.Module
    arch: str
    options: dict[str, Any]
    classes: list[str] | None = None
    preprocessing: dict[str, Any] = field(default_factory=dict)  # num_points, normalize, up and channels, where known
    adversarial: bool = False
    validation: dict[str, Any] = field(default_factory=dict)  # how its validation clouds were held out


def load_network(
    path: str | PathLike[str], arch: str | None = None, *, weights_key: str | None = None, **options: Any
) -> nn.Module:
    """Open a pcinterp checkpoint, or the weights of a published model as its training script saved them.

    Returns a module in eval mode that maps (B, N, C) to logits. Its ``classes`` are their names, or None if the file
    has none, and its ``preprocessing`` is a dict of ``num_points``, ``normalize``, ``up`` and ``channels``.

    Args:
        arch: needed only for DGCNN and GCNN, whose weights have the same form.
        weights_key: which set of weights, if the file has several, such as ``"ema"``.
        options: the settings that a state dict does not hold, such as ``k`` or ``radii``.

    Example:
        >>> network = load_network("best_model.pth")  # doctest: +SKIP
        >>> network.preprocessing  # doctest: +SKIP
        {'num_points': 1024, 'normalize': True, 'up': None, 'channels': 6}
    """
    loaded = open_network(path, arch, options, weights_key)
    vars(loaded.network).update(classes=loaded.classes, preprocessing=loaded.preprocessing, origin=loaded)
    return loaded.network


def open_network(
    path: str | PathLike[str], arch: str | None, options: dict[str, Any], weights_key: str | None = None
) -> LoadedNetwork:
    """As :func:`load_network`, with all that the file says."""
    if arch is not None:
        require_choice("`arch`", arch, BACKBONES)
    state, stored = _read(path, weights_key)
    with naming(path):
        if stored:
            return _open_own(state, stored, arch, options, weights_key)
        return _open_published(state, arch, options, weights_key)


def open_custom_network(
    path: str | PathLike[str] | None,
    factory: str,
    options: dict[str, Any],
    adapter: dict[str, Any],
    weights_key: str | None = None,
) -> LoadedNetwork:
    """A user's model, built by ``module:callable``, wrapped as ``adapter`` says, with the weights of ``path``."""
    state, stored = ({}, {}) if path is None else _read(path, weights_key)
    options, adapter = stored.get("options", {}) | options, stored.get("adapter", {}) | adapter
    model = build_custom(factory, options)
    if path is not None:
        with naming(path):
            _load(model, _weights_for(model, state, weights_key), factory)
    network = wrap(model, **adapter).eval()
    return LoadedNetwork(network, factory, options | adapter, **_provenance(stored))


def allow_local_imports() -> None:
    """Let names on the command line refer to modules in the working directory, as they would under ``python -m``."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))


def build_custom(factory: str, options: dict[str, Any]) -> nn.Module:
    """Call the ``module:callable`` that the user named."""
    build = resolve_local(factory)
    with blaming(factory, "cannot build the model"):
        model = build(**options)
    if not isinstance(model, nn.Module):
        raise InputError(f"{factory} must return a torch.nn.Module, got {type(model).__name__}")
    return model


def read_weights(path: str | PathLike[str], weights_key: str | None = None) -> tuple[State, dict[str, Any]]:
    """A file's weights without the prefix that they share, and pcinterp's description, which other files lack.

    With no model to hold them to, several sets are only told apart if they are of a published layout.
    """
    state, stored = _read(path, weights_key)
    with naming(path):
        if stored and weights_key is None:
            return under(state, "state_dict.network."), stored
        layers = [name for name in state if name.endswith("weight")] or list(state)
        prefixes = list(published_prefixes(state)) or _shared_prefixes(layers)[-1:]
        if weights_key is not None and under(state, f"{weights_key}."):
            return under(state, f"{weights_key}."), stored
        return choose(state, prefixes, weights_key), stored


def _shared_prefixes(names: list[str]) -> list[str]:
    return [prefix for prefix in prefixes_of(next(iter(names), "")) if all(name.startswith(prefix) for name in names)]


def _read(path: str | PathLike[str], weights_key: str | None) -> tuple[State, dict[str, Any]]:
    """All weights by their dotted names. Of our own checkpoints, only the network's unless others are asked for."""
    content = read_content(path)
    stored = content.get(CHECKPOINT_KEY, {}) if isinstance(content, dict) else {}
    with naming(path):
        if stored and not (isinstance(stored, dict) and isinstance(stored.get("format"), int)):
            raise InputError("damaged: its description has no format")
        if stored and stored["format"] > CHECKPOINT_FORMAT:
            raise InputError(f"has checkpoint format {stored['format']}, which needs a newer pcinterp")
        state = all_weights({"state_dict": content.get("state_dict")} if stored and weights_key is None else content)
        if not stored and not any(name and isinstance(value, Tensor) for name, value in state.items()):
            raise InputError("holds no weights")
    return state, stored


def _provenance(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: stored[key] for key in ("classes", "preprocessing", "adversarial", "validation") if key in stored}


def _open_own(
    state: State, stored: dict[str, Any], arch: str | None, options: dict[str, Any], weights_key: str | None
) -> LoadedNetwork:
    if (held := str(stored.get("arch"))) not in BACKBONES:
        raise InputError(f"holds a custom model ({held}), which is only imported if you name it with `model`")
    if arch not in (None, held):
        raise InputError(f"holds a {held} network, not {arch}")
    options = resolve_options(held, stored.get("options", {}) | options)
    network = build_backbone(held, **options)
    _load(network, _weights_for(network, state, weights_key), "the architecture")
    return LoadedNetwork(network, held, options, **_provenance(stored))


def _open_published(state: State, arch: str | None, options: dict[str, Any], weights_key: str | None) -> LoadedNetwork:
    weights = _published_weights(state, weights_key)
    matches = matching_architectures(weights)
    if arch is None and len(matches) > 1:
        raise InputError(f"could be {' or '.join(matches)}, whose weights have the same form; say which with `arch`")
    if arch not in (None, *matches):
        raise InputError(f"holds a {' or '.join(matches)} network, not {arch}")
    arch = arch or matches[0]
    imported = import_state(arch, weights)
    assumed = {name: value for name, value in imported.usual.items() if name not in options}
    if unknown := [name for name, value in assumed.items() if value is None]:
        raise InputError(
            f"has levels or scales for which there are no usual {', '.join(unknown)}; give them as options"
        )
    resolved = resolve_options(arch, imported.sizes | assumed | options)
    if assumed:
        listed = ", ".join(f"{name}={value}" for name, value in assumed.items())
        log.warning("Assumed, as a state dict does not hold them: %s", listed)
    network = build_backbone(arch, **resolved)
    _load(network, imported.state, "the architecture")
    return LoadedNetwork(network, arch, resolved, preprocessing=_USUAL_PREPROCESSING | {"channels": network.channels})


def _published_weights(state: State, weights_key: str | None) -> State:
    if not (prefixes := tuple(published_prefixes(state))):
        raise InputError(f"not a state dict of {', '.join(BACKBONES)}; for your own model, name it with `model`")
    weights = choose(state, prefixes, weights_key)
    layers = (name for name, value in state.items() if name.endswith(".weight") and value.dim() > 1)
    if weights_key is None and (other := next((name for name in layers if not name.startswith(prefixes)), None)):
        raise InputError(
            f"has {other} beside the network under {prefixes[0][:-1]!r}; "
            "if that is the whole network say so with `weights_key`, or else name your own with `model`"
        )
    return weights


def _weights_for(model: nn.Module, state: State, weights_key: str | None) -> State:
    """The set that fits ``model``, under its own names. It may have a prefix that the file lacks, or the reverse."""
    own = model.state_dict(keep_vars=True)
    plain = plain_names(own)
    namings = [
        {plain[name].removeprefix(shared): name for name in own} for shared in _shared_prefixes([*plain.values()])
    ]
    fits = [(best_prefixes(state, {short: own[name] for short, name in names.items()}), names) for names in namings]
    (_, prefixes), names = max(fits, key=lambda fit: fit[0][0])
    weights = {names.get(name, name): value for name, value in choose(state, prefixes or [""], weights_key).items()}
    saved = {id(own[name]): value for name, value in weights.items() if name in own}
    return {name: saved[id(value)] for name, value in own.items() if id(value) in saved} | weights  # shared ones too


def _load(network: nn.Module, state: State, name: str) -> None:
    try:
        network.eval().load_state_dict(state)
    except RuntimeError as error:
        detail = str(error).splitlines()[:2][-1].strip()[:300]  # the first line has none
        raise InputError(f"the weights do not fit {name} ({detail})") from error
    if broken := [key for key, value in state.items() if isinstance(value, Tensor) and value.isnan().any()]:
        raise InputError(f"damaged: {broken[0]} holds NaN")
