"""Networks, clouds and timing for the benchmarks."""

import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from tabulate import tabulate
from torch import Tensor, nn

import pcinterp
from benchmarks.textbook import TEXTBOOK
from pcinterp.data.layouts import open_clouds
from pcinterp.data.preprocessing import Preprocessing

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("PCINTERP_SHARED", ROOT.parent / "shared"))
TRAINED = (SHARED / "checkpoints").exists()
DATA = str(SHARED / "data/modelnet10/test.npz") if TRAINED else "shapes"
SCRATCH = TemporaryDirectory(prefix="pcinterp-benchmarks-")


@cache
def checkpoint(arch: str) -> Path:
    """The trained weights where they are at hand, or else random ones, which run just as fast."""
    if TRAINED:
        return SHARED / f"checkpoints/{arch}.t7"
    torch.manual_seed(0)
    torch.save(TEXTBOOK[arch](6).state_dict(), path := Path(SCRATCH.name, f"{arch}.t7"))
    return path


def ours(arch: str) -> nn.Module:
    return pcinterp.load_network(checkpoint(arch), arch.removesuffix("_adv")).to(DEVICE)


def textbook(arch: str) -> nn.Module:
    network = TEXTBOOK[arch](10 if TRAINED else 6)
    network.load_state_dict(torch.load(checkpoint(arch), weights_only=True))
    return network.eval().to(DEVICE)


def clouds(count: int, skip: int = 0) -> tuple[Tensor, list[int]]:
    """Test clouds, class by class in turn."""
    source = open_clouds(DATA)
    chosen = source.subset(source.in_turn()[skip : skip + count])
    return torch.from_numpy(np.stack(chosen.load(Preprocessing()))), chosen.labels.tolist()


def named_cloud(name: str) -> tuple[Tensor, int]:
    source = open_clouds(DATA)
    chosen = source.subset([list(source.names).index(name)])
    return torch.from_numpy(chosen.load(Preprocessing())[0]), int(chosen.labels[0])


def even_coalitions(count: int, players: int = 32) -> Tensor:
    sizes = torch.linspace(0, players, count).round()
    return torch.rand(count, players, generator=torch.Generator().manual_seed(0)).argsort(1) < sizes[:, None]


def seconds(work: Callable[[], object], repeats: int = 2, warm_up: bool = True) -> float:
    """The best of a few runs."""
    times = []
    for _ in range(repeats + warm_up):
        start = time.perf_counter()
        work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[warm_up:])


def show(title: str, rows: list[dict[str, object]]) -> None:
    print(f"\n{title}\n\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}", flush=True)
