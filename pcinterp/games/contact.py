"""The first calls of someone's network, which show how it has to be called and what it is made of."""

import inspect
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from pcinterp.errors import InputError
from pcinterp.games.dense import DenseScorer, NetworkFailed
from pcinterp.games.isolation import device_of, isolated, unchanged_weights, without_traces
from pcinterp.networks.wrapping import INPUTS, Wrapped

_LARGEST_FIXED_BATCH = 256


def first_contact(network: Wrapped, cloud: Tensor, default_device: torch.device | None = None) -> DenseScorer:
    """A scorer that takes clouds like ``cloud`` (N, C), each alone. A network that takes none is explained."""
    held = _held_by(network.model)
    modules = nn.ModuleList([network, *held])
    if any(map(nn.parameter.is_lazy, modules.parameters())):
        raise InputError("the network has lazy layers with no weights yet; load its weights first")

    def attempt(form: Wrapped, least: int, points: Tensor = cloud, tries: int = 3) -> DenseScorer:
        """Modules that only show once it runs may put it on another device, or have been in training mode."""
        known, device = len(modules), device_of(modules, default_device)
        dtype = next((p.dtype for p in modules.parameters() if p.is_floating_point()), torch.float32)
        scorer = DenseScorer(form, modules, device, dtype, least, most=1)
        try:
            with isolated(modules, device), unchanged_weights(modules), _collecting(modules, len(held)):
                scorer.alone(points[None])
        except NetworkFailed:
            if len(modules) == known or tries == 1:
                raise
        return scorer if len(modules) == known or tries == 1 else attempt(form, least, points, tries - 1)

    failures: list[InputError] = []
    for form in network.other_forms(INPUTS if network.guessed else [network.input]):
        sizes = [1, 2]  # a squeeze() fails at a batch of one, and an exported model names the only size that it takes
        for least in sizes:
            try:
                return attempt(form, least)
            except InputError as failure:
                if not failures and not isinstance(failure, NetworkFailed):
                    raise  # it ran, so the form is right, and what it gave is wrong
                failures.append(failure)
                sizes += _sizes_named(failure) * (least == 2)
    raise InputError(f"{failures[0]}{_remedy(network, cloud, attempt)}") from failures[0].__cause__


def _sizes_named(failure: InputError) -> list[int]:
    about_the_batch = re.findall(r"(?:\[0\] (?:==|to be equal to)|shape '\[) ?(\d+)", str(failure.__cause__))
    return [size for size in map(int, about_the_batch) if 2 < size <= _LARGEST_FIXED_BATCH]


def _remedy(network: Wrapped, cloud: Tensor, attempt: Callable[[Wrapped, int, Tensor], Any]) -> str:
    """What the network does take, if a few tries find it."""
    for channels in dict.fromkeys([cloud.shape[1], 3, 6, 4, 7, 9]):
        for form in network.other_forms(dict.fromkeys([network.input, "bnc", "bcn"])):
            with suppress(InputError):
                attempt(form, 2, F.pad(cloud, (0, channels - cloud.shape[1]), value=0.5))
                needs = [f"{channels} channels a point, not {cloud.shape[1]} (`channels`)"] * (
                    channels != cloud.shape[1]
                )
                needs += [f"the form {form.input} (`input`)"] * (form.input != network.input and not network.guessed)
                return f"; it takes {' and '.join(needs)}" if needs else ""
    return ""


def _held_by(model: Any) -> list[nn.Module]:
    """The modules that a method, ``partial`` or function refers to. Calling their methods fires no hook of theirs."""
    if isinstance(model, torch.ScriptMethod):
        return [torch.jit._recursive.wrap_cpp_module(model.owner)]
    if isinstance(model, partial):
        held, inner = [*model.args, *model.keywords.values()], _held_by(model.func)
    elif inspect.isfunction(model):
        names = inspect.getclosurevars(model)
        held, inner = [*names.nonlocals.values(), *names.globals.values()], []
    else:
        held, inner = [model, getattr(model, "__self__", None)], []
    return inner + [module for module in held if isinstance(module, nn.Module)]


@contextmanager
def _collecting(modules: nn.ModuleList, held: int) -> Iterator[None]:
    """Add to ``modules`` those that run in here without being part of it, each made safe before it runs.

    They go before the last ``held``, which may never run, and so have less to say about the device.
    """
    known, thread = set(modules.modules()), threading.get_ident()

    def note(module: nn.Module, inputs: Any) -> None:
        if module in known or threading.get_ident() != thread:
            return
        for found in reversed([module, *_running_modules()]):
            if found not in known:
                known.update(found.modules())
                modules.insert(len(modules) - held, found)
                stack.enter_context(without_traces(found))
                stack.enter_context(unchanged_weights(found))

    with ExitStack() as stack, register_module_forward_pre_hook(note), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*global hooks on modules")
        yield


def _running_modules() -> Iterator[nn.Module]:
    """Modules with a method on the stack, innermost first, back to where the network was called."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not Wrapped.forward.__code__:
        if isinstance(owner := frame.f_locals.get("self"), nn.Module):
            yield owner
        frame = frame.f_back
