"""How far float16 products move the attributions. Without a GPU, the rounding is emulated on the CPU."""

from types import SimpleNamespace

import torch
import torch.nn.functional as F

import pcinterp
from benchmarks.common import DEVICE, clouds, ours, show
from pcinterp.networks import BACKBONES
from pcinterp.ops import Affine, cpu, plain


def _linear(x: torch.Tensor, layer: Affine) -> torch.Tensor:
    """Operands and result rounded to the layer's precision, and sums in float32, as on tensor cores."""
    wide = layer.layouts.setdefault("wide", Affine(layer.weight.float(), layer.bias, layer.slope))
    return cpu.linear(x.to(layer.weight.dtype).float(), wide).to(layer.weight.dtype)


def _features(source, centre, neighbours, second, third):
    hidden = F.relu_(source[neighbours].sub_(centre[:, None]))
    return _linear(_linear(hidden.flatten(0, 1), second), third).unflatten(0, neighbours.shape).float()


def _gather_max(a, b, neighbours, slope, out) -> None:
    cpu.gather_max(a.float(), b.float(), neighbours, slope, wide := torch.empty(out.shape))
    out.copy_(wide)


def _group_max(source, centre, neighbours, counts, second, third, slope=0.0):
    wide = [Affine(layer.weight.float(), layer.bias, layer.slope) for layer in (second, third)]
    own = torch.arange(neighbours.shape[1]) < counts[:, None]
    hidden = (
        F.leaky_relu_(source[neighbours[own]].sub_(centre.repeat_interleave(counts, 0)), slope)
        .to(second.weight.dtype)
        .float()
    )
    hidden = cpu.linear(hidden, wide[0]).to(third.weight.dtype).float()
    return torch.segment_reduce(cpu.linear(hidden, wide[1]), "max", lengths=counts).to(third.weight.dtype)


def _group_mix(points, centres, terms, neighbours, mix, first, second, third):
    source, centre = plain.pair_terms(points, centres, terms, first, cpu.linear)
    dtype = third.weight.dtype
    return (mix.mT.to(dtype).float() @ _features(source, centre, neighbours, second, third)).flatten(1).to(dtype)


EMULATED = SimpleNamespace(
    **{name: getattr(cpu, name) for name in ("walk_nearest", "farthest", "ball", "density", "pair_weights")},
    linear=_linear,
    linear_pool=lambda x, layer, *rest, **named: cpu.linear_pool(
        x.to(layer.weight.dtype).float(), Affine(layer.weight.float(), layer.bias, layer.slope), *rest, **named
    ),
    transform=lambda x, matrices, rows: cpu.transform(x.to(matrices.dtype).float(), matrices.float(), rows).to(
        matrices.dtype
    ),
    nearest=lambda x, *rest: cpu.nearest(x.float(), *rest),
    gather_max=_gather_max,
    group_max=_group_max,
    group_mix=_group_mix,
)


def attributions(network: torch.nn.Module, points: torch.Tensor, label: int, precision: str) -> torch.Tensor:
    game = pcinterp.RegionGame(network, points, label, precision=precision)
    if DEVICE.type == "cpu" and precision == "auto":
        with torch.no_grad():
            game.evaluator.collapsed.path = network.fast_path(EMULATED, torch.float16)
    return pcinterp.shapley(game).values


def main(architectures: tuple[str, ...] = tuple(BACKBONES)) -> None:
    (points,), (label,) = clouds(1, skip=2)
    rows = []
    for arch in architectures:
        network = ours(arch)
        default, full = (attributions(network, points, label, precision) for precision in ("auto", "float32"))
        rows.append({"network": arch, "change in φ": f"{(default - full).norm() / full.norm():.2%}"})
        if arch == "pointconv":
            shifted = attributions(network, points + torch.tensor([0.3, -0.3, 0.25]), label, "auto")
            rows[-1]["translation sensitivity, two poses"] = (
                f"{(shifted - default).abs().mean() / default.abs().sum():.1e}"
            )
    show(f"CUDA's default precision against float32, {'emulated' if DEVICE.type == 'cpu' else 'measured'}", rows)
