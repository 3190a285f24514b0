"""Runs someone's network without leaving a trace on it, or on the random generators."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from pcinterp.errors import InputError


def device_of(network: nn.Module, default: torch.device | None = None) -> torch.device:
    tensors = chain(network.parameters(), network.buffers())
    return next((tensor.device for tensor in tensors), default or torch.device("cpu"))


def seed_generators(seed: int, device: torch.device) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def generator_states(device: torch.device) -> tuple[object, ...]:
    """Something that compares unequal once any generator has been drawn from."""
    states = [torch.get_rng_state()]
    if device.type != "cpu":
        states.append(torch.get_device_module(device).get_rng_state(device))
    _, words, *position = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), position, [state.numpy().tobytes() for state in states]


@contextmanager
def preserved_generators(device: torch.device) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    accelerator = {"devices": []} if device.type == "cpu" else {"devices": [device], "device_type": device.type}
    try:
        with torch.random.fork_rng(**accelerator):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def eval_mode(network: nn.Module) -> Iterator[None]:
    """Afterwards each module has its own mode back, as some may be frozen."""
    modes = [(module, module.training) for module in network.modules() if hasattr(module, "training")]
    try:
        with suppress(NotImplementedError, AttributeError, RuntimeError):  # exported and frozen modules have no modes
            network.eval()
        for module, _ in modes:
            module.training = False
        yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def _preserved_buffers(network: nn.Module) -> Iterator[None]:
    buffers = [
        (module, *named, named[1].clone())
        for module in network.modules()
        for named in module.named_buffers(recurse=False)
    ]
    try:
        yield
    finally:
        for module, name, buffer, value in buffers:
            module._buffers[name] = buffer
            if buffer.shape != value.shape or not torch.equal(buffer, value):
                buffer.data = value


@contextmanager
def without_traces(network: nn.Module) -> Iterator[None]:
    with eval_mode(network), _preserved_buffers(network):
        yield


@contextmanager
def _ieee_products() -> Iterator[None]:
    """torch has older and newer switches. The older setters keep both in step, so a model can read either."""
    backends: Any = torch.backends
    newer = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul
    with ExitStack() as stack:
        for switch in newer:
            stack.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
        with suppress(RuntimeError):  # the caller has used the newer ones, so the older cannot be read anyway
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        for switch in newer:
            if switch.fp32_precision not in ("ieee", "none"):
                switch.fp32_precision = "ieee"
        yield


@contextmanager
def isolated(network: nn.Module, device: torch.device, ieee: bool = True) -> Iterator[None]:
    """Eval mode, no gradients and no autocast; modes, buffers and generators are restored whatever happens."""
    with ExitStack() as stack:
        # Tensors that a model caches under inference mode could not be used in training later.
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(preserved_generators(device))
        stack.enter_context(without_traces(network))
        if "torch._dynamo" in sys.modules:  # compiling anew for each size of batch would take longer than it saves
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        if ieee:
            stack.enter_context(_ieee_products())
        yield


@contextmanager
def unchanged_weights(modules: nn.Module) -> Iterator[None]:
    before = [(weight, weight.detach().clone()) for weight in modules.parameters()]
    try:
        yield
    finally:
        moved = [
            (weight, value) for weight, value in before if not torch.equal(weight.nan_to_num(), value.nan_to_num())
        ]
        for weight, value in moved:
            weight.data.copy_(value)
    if moved:
        raise InputError("the network changes its own weights in a forward pass; they have been put back")
