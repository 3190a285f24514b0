"""Lightning DataModules around the readers of ``pcinterp.data``."""

from .clouds import CloudData, CloudDataset
from .public import ModelNet, ScanObjectNN, ShapeNetPart

__all__ = ["CloudData", "CloudDataset", "ModelNet", "ScanObjectNN", "ShapeNetPart"]
