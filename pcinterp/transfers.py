"""Copies between the host and a device that make neither wait for the other."""

from collections.abc import Callable

import torch
from torch import Tensor


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Only a copy from pinned memory is sure not to wait for the work that is queued on a CUDA device."""
    if device.type == "cuda":
        tensor = tensor.contiguous().pin_memory()
    return tensor.to(device, non_blocking=device.type != "mps")  # there, it would race with the freeing of its source


def fetched(tensor: Tensor) -> Callable[[], Tensor]:
    """Starts a copy to the host. What it returns waits for that copy, and not for work that is queued after it."""
    if not tensor.is_cuda:
        return tensor.cpu
    copy, arrived = tensor.to("cpu", non_blocking=True), torch.cuda.Event()
    arrived.record(torch.cuda.current_stream(tensor.device))

    def wait() -> Tensor:
        arrived.synchronize()
        return copy.clone()  # results are kept for long, and pinned memory is scarce

    return wait
