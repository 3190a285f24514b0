import os
import tempfile

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
_SCRATCH = tempfile.TemporaryDirectory(prefix="pcinterp-tests-")
os.environ |= dict.fromkeys(("PCINTERP_CACHE", "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"), _SCRATCH.name)

import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")


@pytest.fixture(scope="session")
def interpreter():
    """Triton's interpreter patches its whole language anew at every call within a kernel. Once a launch will do."""
    module = pytest.importorskip("triton.runtime.interpreter")
    patch_language, launch, patched = module._patch_lang, module.GridExecutor.__call__, set()

    def call_within_a_kernel(function, *arguments, **named):
        if function.fn.__module__ not in patched:
            patched.add(function.fn.__module__)
            patch_language(function.fn)
        return function.rewrite()(*arguments, **named)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module.InterpretedFunction, "__call__", call_within_a_kernel)
        patch.setattr(module.GridExecutor, "__call__", lambda *all, **named: patched.clear() or launch(*all, **named))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
