"""Compiles the Triton kernels for real cards and reads the PTX, in a process that is free of the interpreter."""

import re
from tempfile import TemporaryDirectory

import torch
import triton

from benchmarks.card import CARD
from benchmarks.kernels import compiling_for, play
from pcinterp.networks import BACKBONES
from pcinterp.ops import Affine, Rows, cuda
from pcinterp.ops.cuda import groups, neighbours, products
from pcinterp.ops.tuning import under_check


def layer(inputs, outputs):
    return Affine(torch.empty(inputs, outputs, dtype=torch.float16, device=CARD), torch.empty(outputs, device=CARD))


def every_kernel_compiles_for_hopper():
    with compiling_for(90) as seen:
        for arch in BACKBONES:
            play(arch, torch.float16, 2, brief=arch == "dgcnn")
    defined = {
        name
        for module in (groups, neighbours, products)
        for name, kernel in vars(module).items()
        if isinstance(kernel, triton.JITFunction) and kernel.fn.__module__ == module.__name__ and name[0] != "_"
    }
    assert {kernel.name for kernel in seen.launched.values()} == defined
    for kernel in seen.launched.values():
        ptx = kernel.asm["ptx"]
        if kernel.name in ("farthest", "ball", "nearest_in_space"):
            assert "mul.rn.f32" in ptx and "fma." not in ptx, kernel.name  # ptxas may fuse a mul without its .rn
        if kernel.name == "gather_max":
            assert "max.NaN" in ptx and "max.f32" not in ptx
        if kernel.name.startswith(("multiply", "group", "gather", "pair")):
            assert re.search("0f7FC00000|0x7E00|2143289344|32256", ptx), kernel.name  # the NaN that an overflow becomes
            assert "setp.leu.f32" not in ptx and "setp.neu.f32" not in ptx, kernel.name  # these would pass NaN as fine


def a_smaller_tile_serves_where_shared_memory_is_short():
    with compiling_for(86, 32 * 1024) as seen:
        cuda.linear(torch.empty(9, 128, device=CARD), layer(128, 256))
        rows = Rows.dense(torch.empty(1, 64, 3, device=CARD))
        cuda.nearest(torch.empty(64, 128, device=CARD), rows, rows.index, rows, 20)
    assert [kernel.name for kernel in seen.launched.values()] == ["multiply", "nearest_in_features"]


def tiles_are_timed_once_for_all_sizes_and_processes():
    wide, timed = layer(512, 64), []
    for _ in range(2):
        with compiling_for(80) as seen:
            cuda.linear(torch.empty(2**17, 512, device=CARD), wide)  # nobody would check what tuning changed here
            assert not seen.timed
            with under_check():
                for count in (10, 2**17, 2**17 + 1, 2**18):
                    cuda.linear(torch.empty(count, 512, device=CARD), wide)
        timed.append((seen.timed, len(seen.launched)))
    (first, _), second = timed
    assert first > 1 and second == (0, 2), timed  # the usual tile, and then the one that the disk names


every_kernel_compiles_for_hopper()
a_smaller_tile_serves_where_shared_memory_is_short()
with TemporaryDirectory() as triton.knobs.cache.dir:
    tiles_are_timed_once_for_all_sizes_and_processes()
