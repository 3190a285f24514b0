"""Runs someone's network without leaving a trace on it, or on the random generators."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain

import numpy as np
import torch
from torch import nn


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
    modes = [(module, module.training) for module in network.modules()]
    try:
        network.eval()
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
def _ieee_products() -> Iterator[None]:
    settings = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = [setting.fp32_precision for setting in settings]
    try:
        for setting in settings:
            setting.fp32_precision = "ieee"
        yield
    finally:
        for setting, value in zip(settings, before, strict=True):
            setting.fp32_precision = value


@contextmanager
def isolated(network: nn.Module, device: torch.device, ieee: bool) -> Iterator[None]:
    """Eval mode, no gradients and no autocast; modes, buffers and generators are restored whatever happens."""
    with ExitStack() as stack:
        # Tensors that a model caches under inference mode could not be used in training later.
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(preserved_generators(device))
        stack.enter_context(eval_mode(network))
        stack.enter_context(_preserved_buffers(network))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        if ieee:
            stack.enter_context(_ieee_products())
        yield
