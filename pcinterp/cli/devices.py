"""Finds this process's device, and joins the other ranks if there are any."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pcinterp.errors import InputError, blaming, require_range


def _from_environment(*names: str) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), 1)


def _launch(accelerator: str, devices: int | None) -> torch.device:
    """Starts ``devices`` processes with Lightning's launcher, unless torchrun or SLURM has started them."""
    if accelerator == "auto":
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.get_device_module(accelerator).is_available():
        raise InputError(f"--accelerator: there is no {accelerator} device")
    world = _from_environment("WORLD_SIZE", *["SLURM_NTASKS"] * ("SLURM_STEP_ID" in os.environ))
    if devices is None:
        devices = int(os.environ.get("LOCAL_WORLD_SIZE", max(world // _from_environment("SLURM_NNODES"), 1)))
    require_range("--devices", devices, 1, 1024)
    if max(world, devices) == 1:
        return torch.device(accelerator)

    from lightning_fabric import Fabric

    if accelerator == "cpu" and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = str(max(torch.get_num_threads() // devices, 1))
        torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    with blaming("--devices", "cannot start the processes"):
        fabric = Fabric(accelerator=accelerator, strategy="ddp", devices=devices, num_nodes=max(world // devices, 1))
        fabric.launch()
    return fabric.device


@contextmanager
def launched(accelerator: str, devices: int | None) -> Iterator[tuple[torch.device, int]]:
    """This process's device and rank."""
    device = _launch(accelerator, devices)
    joined = torch.distributed.is_available() and torch.distributed.is_initialized()
    try:
        yield device, torch.distributed.get_rank() if joined else 0
    finally:
        if joined:
            torch.distributed.destroy_process_group()
