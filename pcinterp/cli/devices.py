"""Finds this process's device, and joins the other ranks if there are any.

Ranks only exchange objects of the host, so they meet through gloo, and NCCL plays no part.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pcinterp.errors import InputError, blaming, require_range


def _from_environment(*names: str, default: int = 1) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def _tasks_of_srun() -> int:
    """Those of this step. The tasks that a job merely asks for are not started by sbatch or salloc."""
    return _from_environment("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS") if "SLURM_STEP_ID" in os.environ else 1


def _join_torchrun(devices: int | None) -> int:
    if devices not in (None, started := _from_environment("LOCAL_WORLD_SIZE", default=devices or 1)):
        raise InputError(f"it is {devices}, but torchrun has started {started} on this node; leave it out")
    torch.distributed.init_process_group("gloo")
    return _from_environment("LOCAL_RANK", default=0)


def _join_srun(devices: int | None) -> int:
    from lightning_fabric.plugins.environments import SLURMEnvironment

    tasks, nodes = _tasks_of_srun(), _from_environment("SLURM_STEP_NUM_NODES", "SLURM_NNODES")
    if devices and devices * nodes != tasks:
        raise InputError(f"it is {devices}, but srun has started {tasks} tasks; give it one for each device")
    slurm = SLURMEnvironment(auto_requeue=False)
    address = f"tcp://{slurm.main_address}:{slurm.main_port}"
    torch.distributed.init_process_group("gloo", address, rank=slurm.global_rank(), world_size=tasks)
    return slurm.local_rank()


def _start(accelerator: str, devices: int, world: int) -> int:
    """With Lightning's own launcher, which it would not use inside a SLURM job. Its processes come here too."""
    from lightning_fabric import Fabric
    from lightning_fabric.plugins.environments import LightningEnvironment

    if accelerator == "cpu" and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = str(max(torch.get_num_threads() // devices, 1))
        torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    nodes = max(world // devices, 1)
    fabric = Fabric(accelerator="cpu", strategy="ddp", devices=devices, num_nodes=nodes, plugins=LightningEnvironment())
    fabric.launch()
    return fabric.local_rank


def _launch(accelerator: str, devices: int | None) -> torch.device:
    """Starts ``devices`` processes, unless torchrun or srun has started them."""
    if accelerator == "auto":
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    if not (module := torch.get_device_module(accelerator)).is_available():
        raise InputError(f"--accelerator: there is no {accelerator} device")
    require_range("--devices", 1 if devices is None else devices, 1, 1024)
    world = _from_environment("WORLD_SIZE")
    if max(world, _tasks_of_srun(), devices or 1) == 1:
        return torch.device(accelerator)

    with blaming("--devices", "cannot start the processes"):
        if world > 1 and "RANK" in os.environ:
            local_rank = _join_torchrun(devices)
        elif _tasks_of_srun() > 1:
            local_rank = _join_srun(devices)
        elif accelerator != "cpu" and (devices or 1) > module.device_count():
            raise InputError(f"this process sees only {module.device_count()}")
        else:
            local_rank = _start(accelerator, devices or 1, world)
    if accelerator != "cuda":
        return torch.device(accelerator)
    torch.cuda.set_device(index := local_rank % torch.cuda.device_count())  # srun may show each task only its own
    return torch.device("cuda", index)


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
