"""Compiles, for sm_90, each kernel launch that the five full-size backbones make. It needs no GPU.

Launches are intercepted, and the plain ops give the results that carry the forward pass on.
"""

import inspect
from functools import partial
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from pcinterp.games.masking import count_rows, with_mean
from pcinterp.networks import BACKBONES
from pcinterp.networks.fast import Packed
from pcinterp.ops import Rows, cuda, plain
from pcinterp.ops.cuda import launch

SHARED_BYTES = 227 * 1024
POINTERS = {
    torch.float32: "*fp32",
    torch.float16: "*fp16",
    torch.int32: "*i32",
    torch.int16: "*i16",
    torch.uint8: "*u8",
}
seen = set()


def build(kernel, *arguments, **named):
    options = {key: named.pop(key) for key in ("num_warps", "num_stages") if key in named}
    signature, aligned = dict.fromkeys(kernel.arg_names, "constexpr"), {}
    for i, (parameter, value) in enumerate(zip(kernel.params, arguments, strict=False)):
        tensor = isinstance(value, torch.Tensor)
        signature[parameter.name] = POINTERS[value.dtype] if tensor else "fp32" if isinstance(value, float) else "i32"
        if tensor or (isinstance(value, int) and value % 16 == 0 and not parameter.do_not_specialize):
            aligned[(i,)] = [["tt.divisibility", 16]]
    if (key := repr((kernel.__name__, signature, named))) not in seen:
        seen.add(key)
        source = triton.compiler.ASTSource(kernel, signature, named, aligned)
        shared = triton.compile(source, GPUTarget("cuda", 90, 32), options).metadata.shared
        print(kernel.__name__, shared, named, flush=True)
        assert shared <= (launch._SHARED_BYTES if kernel.__name__ == "group" else 99 * 1024)


def both(name, *arguments, **named):
    getattr(cuda, name)(*arguments, **named)
    return getattr(plain, name)(*arguments, **named)


JITFunction.__getitem__ = lambda kernel, grid: partial(build, kernel)
launch._SHARED_BYTES = SHARED_BYTES
ops = SimpleNamespace(**{name: partial(both, name) for name, _ in inspect.getmembers(plain, inspect.isfunction)})
poses, regions, coalitions = with_mean(torch.rand(1, 1024, 3)), torch.arange(1024) % 32, torch.arange(32)[None] < 1
batch = Packed(poses, regions, torch.zeros(1, dtype=torch.int64), coalitions, count_rows(coalitions, regions))
with torch.no_grad():
    for backbone in BACKBONES.values():
        for dtype in (torch.float16, torch.float32):
            path = backbone().eval().fast_path(ops, dtype)
            path.logits(path.prepare(poses, regions), batch)
    for size in (1024, 4096, 16_384):  # the kernels that hold a whole cloud have a block size for each of these
        rows, query = Rows.dense(torch.rand(1, size, 3)), Rows.dense(torch.rand(1, 1, 3))
        cuda.farthest(rows, 512)
        cuda.nearest(rows.points, rows, query.index, query, 20)
