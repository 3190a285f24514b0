"""Finds a network's weights in a checkpoint, under whatever keys and prefixes they were saved.

All tensors of the file go into one state dict with dotted names, so that a key and a prefix are the same thing: a set
of weights is whatever lies under some prefix.
"""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from pcinterp.errors import InputError
from pcinterp.networks.unpickling import Inert

State = dict[str, Tensor]

_WRAPPERS = ("module", "_orig_mod")  # the names that DataParallel, averaging and torch.compile put in
_PROFILER_COUNTS = ("total_ops", "total_params")  # which thop leaves on every module
_MOST_LISTED = 8


def plain_names(names: Iterable[str]) -> dict[str, str]:
    """Each name without its wrappers, unless that would make two the same."""
    plain = {}
    for name in names:
        *path, last = name.split(".")
        plain[name] = ".".join([*(part for part in path if part not in _WRAPPERS), last])
    return plain if len(set(plain.values())) == len(plain) else {name: name for name in plain}


def all_weights(content: Any) -> State:
    """Every tensor in ``content`` that is not an optimiser's."""
    state, waiting, seen, has_module = State(), deque([("", content)]), set[int](), False
    while waiting:
        name, value = waiting.popleft()
        if isinstance(value, Tensor) or name.endswith("_extra_state"):
            state[name] = value
        elif isinstance(value, Mapping | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            has_module |= isinstance(value, Inert) and value.was_module
            waiting += ((f"{name}.{key}" if name else key, item) for key, item in _items(value))
    if has_module and not any(name.endswith("weight") for name in state):
        raise InputError("holds a whole pickled module, which only its code could open; save its state_dict() instead")
    return {name: value for name, value in state.items() if not name.endswith(_PROFILER_COUNTS)}


def _items(container: Mapping[Any, Any] | list[Any] | tuple[Any, ...]) -> list[tuple[str, Any]]:
    if not isinstance(container, Mapping):
        return [(str(place), item) for place, item in enumerate(container)]
    if "param_groups" in container:
        return []
    named = {str(key): item for key, item in container.items() if isinstance(key, str | int)}
    return [(plain, named[key]) for key, plain in plain_names(named).items()]


def prefixes_of(name: str) -> Iterator[str]:
    """``a.b.c`` has "", ``a.`` and ``a.b.``."""
    yield ""
    yield from (name[: place + 1] for place, letter in enumerate(name) if letter == ".")


def under(state: State, prefix: str) -> State:
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}


def best_prefixes(state: State, wanted: Mapping[str, Any]) -> tuple[int, list[str]]:
    """The prefixes that have most of the ``wanted`` tensors under them, and how good the match is."""
    scores = Counter[str]()
    for name, value in state.items():
        for prefix in prefixes_of(name):
            if (own := wanted.get(name.removeprefix(prefix))) is not None:
                scores[prefix] += 1 + (_shape(own) == _shape(value))
    best = max(scores.values(), default=0)
    return best, [prefix for prefix, score in scores.items() if score == best]


def _shape(value: Any) -> torch.Size | None:
    return value.shape if isinstance(value, Tensor) and not torch.nn.parameter.is_lazy(value) else None


def choose(state: State, prefixes: Collection[str], weights_key: str | None) -> State:
    """The set of weights under one of ``prefixes``. If they differ, ``weights_key`` has to say which."""
    sets = {}
    for prefix in prefixes:
        inner = tuple(other for other in prefixes if other != prefix and other.startswith(prefix))
        sets[prefix.removesuffix(".")] = under({k: v for k, v in state.items() if not k.startswith(inner)}, prefix)
    listed = ", ".join(f"{name[:80]!r}" for name in list(sets)[:_MOST_LISTED]) + " and more" * (
        len(sets) > _MOST_LISTED
    )
    if weights_key is not None:
        key = ".".join(part for part in weights_key.split(".") if part not in ("", *_WRAPPERS))
        named = [name for name in sets if name in (key, weights_key)] or [n for n in sets if f".{key}." in f".{n}."]
        if not named:
            raise InputError(f"has no such weights under `weights_key` {weights_key!r}; there are some under {listed}")
        sets = {name: sets[name] for name in named}
    first, *others = sets.values()
    if not all(_same(first, other) for other in others):
        raise InputError(f"holds several sets of weights, under {listed}; say which with `weights_key`")
    return first


def _same(first: State, second: State) -> bool:
    tensors = (name for name, value in first.items() if isinstance(value, Tensor))
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in tensors)
