from importlib import import_module
from pkgutil import iter_modules

import pytest

import benchmarks

# Those need Triton or shapiq, or run as they are imported.
SKIPPED = {"__main__", "kernels", "shapiq_peer"}


@pytest.mark.parametrize("name", sorted({module.name for module in iter_modules(benchmarks.__path__)} - SKIPPED))
def test_a_benchmark_finds_what_it_imports(name):
    assert import_module(f"benchmarks.{name}").__doc__
