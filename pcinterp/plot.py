"""Every figure of the pages, as a function that returns a matplotlib ``Figure``.

Each is one column of a paper wide, shows itself in a notebook, and takes ``ax=`` to draw on axes of your own.

Example:
    >>> import pcinterp, torch
    >>> report = pcinterp.analyze(lambda x: x.amax(1), torch.randn(3, 64, 3), regions=4, transforms=["scale"])
    >>> pcinterp.plot.by_transform(report).savefig("sensitivity.pdf")
"""

from pcinterp.presentation.figures.clouds import cloud
from pcinterp.presentation.figures.curves import accuracy_by_strength, faithfulness, interactions
from pcinterp.presentation.figures.pooled import by_transform, differences, robustness
from pcinterp.presentation.figures.regions import against_attribution, against_shape, attribution_by_pose

__all__ = [
    "accuracy_by_strength",
    "against_attribution",
    "against_shape",
    "attribution_by_pose",
    "by_transform",
    "cloud",
    "differences",
    "faithfulness",
    "interactions",
    "robustness",
]
