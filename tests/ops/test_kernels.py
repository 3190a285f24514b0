"""Holds each numba and Triton kernel to its plain torch definition."""

from functools import reduce
from importlib import import_module
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcinterp.games.masking import count_rows, with_mean
from pcinterp.networks.fast import Packed
from pcinterp.networks.sorted_lists import sort_neighbours
from pcinterp.ops import Affine, cpu, plain
from pcinterp.ops.rows import keep_slots, subsample
from tests.support import ROOT, python

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(params=["cpu", "cuda"], ids=["numba", "triton"])
def ops(request):
    if request.param == "cuda":
        request.getfixturevalue("interpreter")
    return import_module(f"pcinterp.ops.{request.param}")


def device_of(ops):
    return "cpu" if ops is cpu else DEVICE


def make_batch(size=70, device="cpu", repeated=False):
    """The empty and the full coalition, one with few points present, one with few absent, and a half."""
    poses, regions = torch.randn(2, size, 3) / 2, torch.arange(size) * 7 % 10
    if repeated:
        poses[:, size // 2 :] = poses[:, : size - size // 2].clone()
    coalitions = torch.arange(10) < torch.tensor([0, 10, 1, 9, 5])[:, None]
    poses = with_mean(poses).to(device)
    inputs = (x.to(device) for x in (regions, torch.arange(5) % 2, coalitions))
    return poses, Packed(poses, *inputs, count_rows(coalitions, regions))


def layer(inputs, outputs, slope=0.0, device="cpu", dtype=torch.float32):
    return Affine(
        (torch.randn(inputs, outputs) / inputs**0.5).to(device, dtype), torch.randn(outputs).to(device), slope
    )


def close(got, expected, tolerance=2e-5):
    torch.testing.assert_close(got.float(), expected.float(), atol=tolerance, rtol=tolerance)


def same_places(points, got, expected):
    """Repeated points may stand in for each other, and order is free."""
    close(points[got].sort(1).values, points[expected].sort(1).values, 0)


@pytest.mark.parametrize(
    ("count", "inputs", "outputs", "slope"), [(1, 3, 1, 0.0), (131, 70, 150, 0.2), (9, 16, 32, 1.0)]
)
def test_linear(ops, count, inputs, outputs, slope):
    x, weights = (
        torch.randn(count, inputs + 5).to(device_of(ops))[:, 2:-3],
        layer(inputs, outputs, slope, device_of(ops)),
    )
    close(ops.linear(x, weights), plain.linear(x, weights))


@pytest.mark.parametrize("with_mean", [False, True])
def test_linear_pool(ops, with_mean):
    rows = make_batch(150, device_of(ops))[1].rows
    x, weights = torch.randn(len(rows.points), 20).to(device_of(ops)), layer(20, 70, 0.2, device_of(ops))
    close(ops.linear_pool(x, weights, rows, with_mean), plain.linear_pool(x, weights, rows, with_mean))


def test_transform(ops):
    rows = make_batch(device=device_of(ops))[1].rows
    x, matrices = torch.randn(len(rows.points), 37).to(device_of(ops)), torch.randn(5, 37, 21).to(device_of(ops))
    close(ops.transform(x, matrices, rows), torch.einsum("ri,rij->rj", x, matrices[rows.owner]))


@pytest.mark.parametrize("width", [5, 64, 140])
def test_gather_max_writes_only_its_own_columns(ops, width):
    a, b = torch.randn(50, 2 * width).to(device_of(ops)).chunk(2, 1)
    neighbours = torch.randint(50, (50, 7), dtype=torch.int32).to(a.device)
    got, expected = torch.full((2, 50, width + 40), 9.0, device=a.device)
    ops.gather_max(a, b, neighbours, 0.2, got[:, 3:-37])
    plain.gather_max(a, b, neighbours, 0.2, expected[:, 3:-37])
    close(got, expected)


@pytest.mark.parametrize(("k", "widths"), [(5, (8, 20, 33)), (70, (32, 40, 64)), (9, (200, 180, 20))])
def test_groups(ops, k, widths):
    device = device_of(ops)
    source, centre, mix = (torch.randn(shape).to(device) for shape in ((40, widths[0]), (19, widths[0]), (19, k, 16)))
    neighbours, counts = torch.randint(40, (19, k)).int().to(device), torch.randint(1, k + 1, (19,)).int().to(device)
    layers = layer(*widths[:2], device=device), layer(*widths[1:], device=device)
    points, first = torch.randn(40, 3).to(device), layer(3, widths[0], device=device)
    for terms in (source, None):
        hidden = ((points[neighbours] - points[:19, None]) @ first.weight + first.bias).flatten(0, 1)
        hidden = (hidden if terms is None else hidden + terms[neighbours.flatten()]).relu()
        expected = (mix.mT @ plain.linear(plain.linear(hidden, layers[0]), layers[1]).view(19, k, -1)).flatten(1)
        for backend in (ops, plain):
            close(backend.group_mix(points, points[:19], terms, neighbours, mix, first, *layers), expected, 1e-4)
    neighbours = torch.where(torch.arange(k, device=device) < counts[:, None], neighbours, neighbours[:, :1])
    close(
        ops.group_max(source, centre, neighbours, counts, *layers),
        plain.group_max(source, centre, neighbours, counts, *layers),
    )


@pytest.mark.parametrize("widths", [(20, 33), (8, 20, 33), (40, 9, 70, 16, 12)])
def test_groups_of_any_depth_and_slope(ops, widths):
    device = device_of(ops)
    source, centre = torch.randn(40, widths[0]).to(device), torch.randn(19, widths[0]).to(device)
    groups = torch.randint(40, (19, 11)).int().to(device), torch.full((19,), 11).int().to(device)
    layers = [layer(*sizes, 0.1, device) for sizes in pairwise(widths)]
    close(*(backend.group_max(source, centre, *groups, *layers, slope=0.3) for backend in (ops, plain)))


@pytest.mark.parametrize(("k", "hidden"), [(5, 8), (70, 16), (5, 20)])
def test_pair_weights(ops, k, hidden):
    device = device_of(ops)
    points, density = torch.randn(40, 3).to(device), torch.rand(40).to(device) + 0.1
    members = torch.randint(40, (11, k)).int().to(device)
    nets = [[layer(*sizes, 0.1, device) for sizes in pairwise(own)] for own in ((3, hidden, 12), (1, 16, hidden, 1))]
    sparsity = density[members].amin(1, keepdim=True) / density[members]
    factors = (points[members] - points[:11, None]).flatten(0, 1), sparsity.view(-1, 1)
    expected = torch.mul(*(reduce(plain.linear, net, x) for net, x in zip(nets, factors, strict=True)))
    close(ops.pair_weights(points, density, points[:11], members, *nets, torch.float32).flatten(0, 1), expected)


@pytest.mark.parametrize("slot", [0, 1, 69])
@pytest.mark.parametrize("repeated", [False, True])
def test_sampling_from_any_slot_is_that_of_the_dense_cloud(ops, slot, repeated):
    rows = make_batch(device=device_of(ops), repeated=repeated)[1].rows
    dense = rows.points[rows.row_of]
    expected = dense.gather(1, plain.farthest_slots(dense, 40, slot)[..., None].expand(-1, -1, 3))
    for backend in (ops, plain):
        centres, _ = subsample(rows, backend.farthest(rows, 40, rows.row_of[:, slot]))
        assert torch.equal(centres.points[centres.row_of], expected)
        assert torch.equal(centres.weight.long(), centres.row_of.flatten().bincount())


def test_keeping_fixed_slots_is_indexing_the_dense_cloud():
    rows, slots = make_batch()[1].rows, torch.randint(70, (30,))
    kept, origins = keep_slots(rows, slots)
    assert torch.equal(kept.points[kept.row_of], rows.points[rows.row_of][:, slots])
    assert torch.equal(kept.points, rows.points[origins]) and kept.lengths[0] == 1


def test_triton_products_in_half_precision(interpreter):
    ops, rows = import_module("pcinterp.ops.cuda"), make_batch(device=DEVICE)[1].rows
    x = torch.randn(len(rows.points), 32).to(DEVICE)
    second, third = (layer(*sizes, device=DEVICE, dtype=torch.float16) for sizes in ((32, 48), (48, 130)))
    close(
        ops.linear_pool(ops.linear(x, second), third, rows, True),
        plain.linear_pool(plain.linear(x, second), third, rows, True),
        5e-3,
    )
    members, mix = torch.randint(40, (9, 6)).int().to(DEVICE), torch.rand(9, 6, 16).to(DEVICE)
    groups = rows.points, rows.points[:9], x.half(), members, mix, layer(3, 32, device=DEVICE), second, third
    close(ops.group_mix(*groups), plain.group_mix(*groups), 1e-2)


@pytest.mark.parametrize("repeated", [False, True])
def test_searches(ops, repeated):
    poses, batch = make_batch(device=device_of(ops), repeated=repeated)
    rows, picks = batch.rows, ops.farthest(batch.rows, 12)
    assert torch.equal(picks, plain.farthest(rows, 12))
    centres, picked = subsample(rows, picks)
    expected = plain.nearest(rows.points, rows, picked, centres, 20)
    same_places(rows.points, ops.nearest(rows.points, rows, picked, centres, 20), expected)
    for walker in (ops, plain):
        walked = walker.walk_nearest(
            sort_neighbours(poses), batch.source[picked], rows, batch.present, centres.owner, 20
        )
        same_places(rows.points, walked, expected)
    features = (rows.points @ torch.randn(3, 21).to(poses.device)).tanh() + 5
    same_places(features, *(backend.nearest(features, rows, picked, centres, 20) for backend in (ops, plain)))
    for radius, k in ((0.3, 4), (0.9, 33)):
        assert all(map(torch.equal, ops.ball(rows, centres, radius, k), plain.ball(rows, centres, radius, k)))
    close(ops.density(rows, 0.2), plain.density(rows, 0.2), 3e-6)


@given(st.integers(10, 200), st.integers(1, 200), st.integers(0, 99))
def test_nearest_equals_a_search_of_the_dense_cloud(size, k, seed):
    torch.manual_seed(seed)
    rows, k = make_batch(size, repeated=seed % 2)[1].rows, min(k, size)
    found = rows.points[cpu.nearest(rows.points, rows, rows.index, rows, k)]
    everything = (rows.points[rows.row_of][rows.owner] - rows.points[:, None]).norm(dim=-1)
    close((found - rows.points[:, None]).norm(dim=-1).sort().values, everything.topk(k, largest=False).values, 1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("width", [3, 8])
def test_searches_stay_in_bounds_on_what_is_not_finite(ops, width, bad):
    rows = make_batch(20, device_of(ops))[1].rows
    centres, picked = subsample(rows, plain.farthest(rows, 2))
    for step in (1, 3):
        x = torch.randn(len(rows.points), width).to(picked.device)
        x[::step] = bad
        for backend in (ops, plain):
            found = backend.nearest(x, rows, picked, centres, 5)
            assert torch.equal(rows.owner[found], centres.owner[:, None].expand(-1, 5))


@pytest.mark.parametrize("choice", [1, 2, 3])
def test_every_tile_that_tuning_may_choose(choice, monkeypatch, interpreter):
    ops, tiled = import_module("pcinterp.ops.cuda"), import_module("pcinterp.ops.cuda.tiling").Tiled
    launch = tiled.launch

    def with_that_tile(own, *arguments):
        return launch(tiled(own.kernel, [own.tiles[choice % len(own.tiles)]], **own.sizes), *arguments)

    monkeypatch.setattr(tiled, "launch", with_that_tile)
    rows = make_batch(150, DEVICE)[1].rows
    x = torch.randn(len(rows.points), 40).to(DEVICE)
    for dtype, tolerance in ((torch.float16, 1e-2), (torch.float32, 1e-4)):
        wide, matrices = layer(40, 140, 0.2, DEVICE, dtype), torch.randn(5, 40, 20).to(DEVICE, dtype) / 8
        groups = x, x[:3], torch.randint(40, (3, 50)).int().to(DEVICE), torch.full((3,), 50).int().to(DEVICE)
        for name, arguments in {
            "linear": (x, wide),
            "linear_pool": (x, wide, rows, True),
            "transform": (x, matrices, rows),
            "group_max": (*groups, layer(40, 20, 0, DEVICE, dtype), layer(20, 140, 0, DEVICE, dtype)),
        }.items():
            close(*(getattr(backend, name)(*arguments) for backend in (ops, plain)), tolerance)
    centres, picked = subsample(rows, plain.farthest(rows, 18))
    same_places(x, *(backend.nearest(x, rows, picked, centres, 9) for backend in (ops, plain)))


def test_numba_kernels_on_a_cpu_with_narrow_vectors(cache):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(cache.mkdir("numba"))}
    assert " passed" in python("-m", "pytest", "-q", __file__, "-k", "numba and not narrow", env=settings)


def test_triton_kernels_compile_fit_and_are_tuned_once():
    pytest.importorskip("triton")
    python(ROOT / "tests/ops/compile_for_cards.py", env={"TRITON_INTERPRET": None})
