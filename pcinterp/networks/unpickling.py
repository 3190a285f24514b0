"""Reads a checkpoint's tensors and plain containers. No name in the file is ever imported or called.

Training scripts save all sorts of objects beside their weights, and ``weights_only`` refuses the whole file for any of
them. Here each becomes an :class:`Inert` instead.
"""

import io
import os
import pickle
import warnings
from collections import OrderedDict
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import torch
from safetensors.torch import load_file

from pcinterp.errors import InputError, blaming

_DTYPES = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}
_BUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": lambda *layout: torch._utils._rebuild_tensor(*layout[:4]),
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda build, kind, arguments, state: build(*arguments),
}


class Inert(dict[Any, Any]):
    """Stands in for an object of any other class. It keeps the items of a mapping, such as an EasyDict's."""

    was_module = False
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__()

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert()

    def __setstate__(self, state: Any) -> None:
        self.was_module = isinstance(state, dict) and "_parameters" in state

    def append(self, item: Any) -> None:
        """Drops the items of a list or a set of another class."""

    extend = add = append


class _Builder:
    """Unlike a function, it takes no attributes and has no source, both of which torch's older format would act on."""

    __slots__ = ("_build",)

    def __init__(self, build: Callable[..., Any]) -> None:
        self._build = build

    def __call__(self, *arguments: Any) -> Any:
        return self._build(*arguments)

    def __setstate__(self, state: Any) -> None:
        raise pickle.UnpicklingError("a function cannot have a state")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """A pickle can set attributes on what it gets, so it gets nothing that is both shared and writable."""
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch" and name in _DTYPES:
            return _DTYPES[name]
        if builder := _BUILDERS.get(f"{module}.{name}"):
            return _Builder(builder)
        return type("Unknown", (Inert,), {"dtype": torch.uint8})  # torch asks the class of raw storage for a dtype


_PICKLE = SimpleNamespace(
    __name__=__name__, Unpickler=_Unpickler, load=lambda file, **options: _Unpickler(file, **options).load()
)


def read_content(path: str | PathLike[str]) -> Any:
    """What a file of ``torch.save``, in its zip or its older form, or a safetensors file holds."""
    with blaming(path, "damaged, or not a checkpoint"), Path(path).open("rb") as file:
        start = file.read(64)
        file.seek(0)
        if start.startswith(b"version https://git-lfs"):
            raise InputError("is a Git LFS pointer, not the weights that it points to; fetch them with git lfs pull")
        if start[8:9] == b"{":
            return load_file(path)
        if not start.startswith(b"PK\x03\x04"):
            return _unpickle(io.BytesIO(file.read()))  # from a real file, torch would also unpack a tar archive
        if "constants.pkl" in torch._C.PyTorchFileReader(file).get_all_records():
            raise InputError(
                "is a TorchScript archive, which holds code; save the model's state_dict() instead, "
                "or open it with torch.jit.load in a function that you name with `model`"
            )
        file.seek(0)
        return _unpickle(file)


def _unpickle(file: BinaryIO) -> Any:
    if os.environ.get("TORCH_FORCE_WEIGHTS_ONLY_LOAD"):  # torch then takes no unpickler but its own
        return torch.load(file, "cpu", weights_only=True)
    with warnings.catch_warnings(action="ignore"):  # that the source of a stand-in cannot be found
        return torch.load(file, "cpu", _PICKLE, weights_only=False, encoding="latin1")
