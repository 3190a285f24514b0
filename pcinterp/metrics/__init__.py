"""The measures of Shen et al. (2021): pure functions in ``functional``, and torchmetrics twins here."""

from pcinterp.imports import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__, dict.fromkeys(("Correlation", "InteractionStrength", "NonSmoothness", "Sensitivity"), "accumulators")
)
