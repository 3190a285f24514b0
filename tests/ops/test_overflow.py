"""An overflow in one row must reach the result, whatever its sign and whichever pooling follows."""

from importlib import import_module

import pytest
import torch

from pcinterp.ops import Affine, Rows
from tests.ops.test_kernels import DEVICE

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, in the interpreter
BAD = [1e5, -1e5, torch.inf, -torch.inf, torch.nan]


@pytest.fixture(params=["plain", "cuda"])
def ops(request):
    if request.param == "cuda":
        request.getfixturevalue("interpreter")
    return import_module(f"pcinterp.ops.{request.param}")


def positive_layer(slope, weight=0.01):
    """All its outputs have the sign of a huge input, so a maximum could drop the whole row."""
    return Affine(torch.full((16, 16), weight).half().to(DEVICE), torch.zeros(16, device=DEVICE), slope)


def with_a_bad_row(value):
    """Two clouds of 20 rows, of which the second has the fault."""
    x = torch.rand(40, 16)
    x[27, 3] = value
    return x.to(DEVICE), Rows.dense(torch.rand(2, 20, 3).to(DEVICE))


def assert_only_the_second_is_nan(result):
    first, second = result.chunk(2)
    assert first.isfinite().all() and second.isnan().any() and not second.isinf().any()


@pytest.mark.parametrize("slope", [0.0, 0.2, 1.0])
@pytest.mark.parametrize("value", BAD)
def test_in_the_input_of_a_product(ops, value, slope):
    (x, rows), layer = with_a_bad_row(value), positive_layer(slope)
    members, counts, zeros = rows.row_of, torch.full_like(rows.offsets[1:], 20), x.new_zeros(2, 16)
    first, mix = Affine(x.new_zeros(3, 16), zeros[0], 0.0), x.new_ones(2, 20, 4)
    assert_only_the_second_is_nan(ops.linear(x, layer))
    assert_only_the_second_is_nan(ops.linear_pool(x, layer, rows))
    assert_only_the_second_is_nan(ops.transform(x, layer.weight.repeat(2, 1, 1), rows))
    assert_only_the_second_is_nan(ops.group_max(x, zeros, members, counts, layer, layer, slope=1.0))
    if value != -1e5:  # which the ReLU rightly turns into 0, in float32
        assert_only_the_second_is_nan(ops.group_mix(rows.points, zeros[:, :3], x, members, mix, first, layer, layer))


@pytest.mark.parametrize("value", [6e4, -6e4])
def test_in_a_stored_or_hidden_result(ops, value):
    (x, rows), growing, shrinking = with_a_bad_row(value), positive_layer(1.0, 2.0), positive_layer(0.2)
    y, out, counts = ops.linear(x, growing), x.new_empty(2, 16).half(), torch.full_like(rows.offsets[1:], 20)
    assert_only_the_second_is_nan(y)
    ops.gather_max(y, torch.zeros_like(out), rows.row_of, 0.2, out)
    assert_only_the_second_is_nan(out)
    assert_only_the_second_is_nan(ops.group_max(x, 0 * x[:2], rows.row_of, counts, growing, shrinking, slope=1.0))


def test_in_the_sum_of_an_edge(ops):
    x, rows = with_a_bad_row(6e4)
    ops.gather_max(x.half(), x.new_full((2, 16), 1e4).half(), rows.row_of, 0.0, out := x.new_empty(2, 16).half())
    assert_only_the_second_is_nan(out)
