"""Chooses the implementation of the ops that suits a device."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from shutil import which

import torch

from pcinterp.compiling import broken, give_up
from pcinterp.errors import require_choice
from pcinterp.ops import plain
from pcinterp.ops.interface import Ops

_BACKENDS = {"torch": "plain", "numba": "cpu", "triton": "cuda"}


def backend_name(device: torch.device) -> str:
    """The fastest backend that works for ``device``, unless ``PCINTERP_BACKEND`` names one."""
    if name := os.environ.get("PCINTERP_BACKEND"):
        require_choice("PCINTERP_BACKEND", name, _BACKENDS)
    elif device.type == "cpu":
        name = "numba"
    else:
        name = "triton" if device.type == "cuda" and _triton_runs_on(device) else "torch"
    if name not in broken:
        try:
            _module(name)
        except Exception as error:
            give_up(name, error)
    return "torch" if name in broken else name


@cache
def _triton_runs_on(device: torch.device) -> bool:
    """The kernels need TF32, which came with Ampere, and Triton builds its launchers with a C compiler."""
    compiler = os.environ.get("CC") or which("gcc") or which("clang")
    return bool(
        find_spec("triton") and compiler and torch.version.cuda and torch.cuda.get_device_capability(device) >= (8, 0)
    )


def _module(name: str) -> Ops:
    return plain if name == "torch" else import_module(f"pcinterp.ops.{_BACKENDS[name]}")


def backend(device: torch.device, name: str | None = None) -> Ops:
    """Every op of :mod:`pcinterp.ops.plain`, for tensors on ``device``; by default the fastest."""
    return _module(name or backend_name(device))
