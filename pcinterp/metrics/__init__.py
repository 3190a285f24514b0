"""The measures of Shen et al. (2021): pure functions in ``functional``, and torchmetrics twins here."""

from typing import Any

__all__ = ["Correlation", "InteractionStrength", "NonSmoothness", "Sensitivity"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pcinterp.metrics' has no attribute {name!r}")
    from pcinterp.metrics import accumulators  # torchmetrics takes a second to import

    return getattr(accumulators, name)
