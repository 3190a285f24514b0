"""Opens checkpoints and state dicts without running any code from them."""

import logging
import pickle
import sys
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present

from pcinterp.errors import InputError, blaming, require_choice
from pcinterp.networks import BACKBONES, build_backbone, resolve_options
from pcinterp.networks.released import State, import_state, matching_architectures
from pcinterp.networks.wrapping import wrap

CHECKPOINT_KEY = "pcinterp"
CHECKPOINT_FORMAT = 1
_RELEASED_PREPROCESSING = {"num_points": 1024, "normalize": True, "up": None}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedNetwork:
    """A network in eval mode, and what its file says about it."""

    network: nn.Module
    arch: str
    options: dict[str, Any]
    classes: list[str] | None = None
    preprocessing: dict[str, Any] = field(default_factory=dict)  # num_points, normalize and up, where known
    adversarial: bool = False
    validation: dict[str, Any] = field(default_factory=dict)  # how its validation clouds were held out


def load_network(path: str | PathLike[str], arch: str | None = None, **options: Any) -> nn.Module:
    """Open a pcinterp checkpoint, or a state dict in the layout of the paper's released models.

    Returns a module in eval mode that maps (B, N, 3) to logits. ``options`` give the settings that a bare
    state dict does not hold, such as ``k`` or ``radii``.
    """
    return open_network(path, arch, options).network


def open_network(path: str | PathLike[str], arch: str | None, options: dict[str, Any]) -> LoadedNetwork:
    if arch is not None:
        require_choice("arch", arch, BACKBONES)
    state, stored = read_weights(path)
    with blaming(path, "the weights do not fit the architecture"):
        if stored:
            return _open_own(state, stored, arch, options)
        return _open_released(state, arch, options)


def open_custom_network(
    path: str | PathLike[str] | None, factory: str, options: dict[str, Any], adapter: dict[str, Any]
) -> LoadedNetwork:
    """A user's model, built by ``module:callable``, wrapped as ``adapter`` says, with the weights of ``path``."""
    state, stored = ({}, {}) if path is None else read_weights(path)
    options, adapter = stored.get("options", {}) | options, stored.get("adapter", {}) | adapter
    model = build_custom(factory, options)
    if path is not None:
        if stored:
            consume_prefix_in_state_dict_if_present(state, "model.")
        with blaming(path, f"the weights do not fit {factory}"):
            _load(model, state)
    network = wrap(model, **adapter).eval()
    return LoadedNetwork(network, factory, options | adapter, **_provenance(stored))


def allow_local_imports() -> None:
    """Let names on the command line refer to modules in the working directory, as they would under ``python -m``."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))


def build_custom(factory: str, options: dict[str, Any]) -> nn.Module:
    """Call the ``module:callable`` that the user named."""
    allow_local_imports()
    with blaming(factory, "cannot build the model"):
        model = resolve_name(factory)(**options)
    if not isinstance(model, nn.Module):
        raise InputError(f"{factory} must return a torch.nn.Module, got {type(model).__name__}")
    return model


def read_weights(path: str | PathLike[str]) -> tuple[State, dict[str, Any]]:
    """The network's state dict in a file, and pcinterp's description of it, which is empty for other files."""
    with blaming(path, "damaged, or not a checkpoint"):
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise InputError("damaged, or holds more than weights; save the model's state_dict() instead") from error
        stored = content.get(CHECKPOINT_KEY, {})
        if stored and stored["format"] > CHECKPOINT_FORMAT:
            raise InputError(f"has checkpoint format {stored['format']}, which needs a newer pcinterp")
        state = dict(content.get("state_dict", content.get("model_state_dict", content)))
        if not any(isinstance(value, Tensor) for value in state.values()) and not stored:
            raise InputError("holds no weights")
    consume_prefix_in_state_dict_if_present(state, "network." if stored else "module.")
    return state, stored


def _provenance(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: stored[key] for key in ("classes", "preprocessing", "adversarial", "validation") if key in stored}


def _open_own(state: State, stored: dict[str, Any], arch: str | None, options: dict[str, Any]) -> LoadedNetwork:
    if stored["arch"] not in BACKBONES:
        raise InputError(f"holds a custom model ({stored['arch']}), which is only imported if you name it with --model")
    if arch not in (None, stored["arch"]):
        raise InputError(f"holds a {stored['arch']} network, not {arch}")
    options = resolve_options(stored["arch"], stored["options"] | options)
    network = _load(build_backbone(stored["arch"], **options), state)
    return LoadedNetwork(network, stored["arch"], options, **_provenance(stored))


def _open_released(state: State, arch: str | None, options: dict[str, Any]) -> LoadedNetwork:
    matches = matching_architectures(state)
    if not matches:
        raise InputError(f"not a state dict of {', '.join(BACKBONES)}; for your own model use --model and --weights")
    if arch is None and len(matches) > 1:
        raise InputError(
            f"could be {' or '.join(matches)}, whose weights have the same form; say which with arch (--arch)"
        )
    if arch not in (None, *matches):
        raise InputError(f"holds a {' or '.join(matches)} network, not {arch}")
    arch = arch or matches[0]
    state, sizes = import_state(arch, state)
    resolved = resolve_options(arch, sizes | options)
    if assumed := [f"{name}={resolved[name]}" for name in resolved if name not in {*sizes, *options, "dropout"}]:
        log.warning("Assumed, as a state dict does not hold them: %s", ", ".join(assumed))
    network = _load(build_backbone(arch, **resolved), state)
    return LoadedNetwork(network, arch, resolved, preprocessing=dict(_RELEASED_PREPROCESSING))


def _load(network: nn.Module, state: State) -> nn.Module:
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise ValueError(str(error).splitlines()[1].strip()) from error  # the first line has no detail
    if broken := [key for key, value in state.items() if isinstance(value, Tensor) and value.isnan().any()]:
        raise InputError(f"damaged: {broken[0]} holds NaN")
    return network.eval()
