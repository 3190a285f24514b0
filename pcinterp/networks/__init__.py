"""The five backbones, the adapter and fast paths for other networks, and checkpoint loading."""

from pcinterp.networks.edgeconv import DGCNN, GCNN
from pcinterp.networks.layers import Backbone
from pcinterp.networks.pointconv import PointConv
from pcinterp.networks.pointnet import PointNet
from pcinterp.networks.pointnet2 import PointNet2
from pcinterp.networks.registry import BACKBONES, build_backbone, resolve_options

__all__ = [
    "BACKBONES",
    "DGCNN",
    "GCNN",
    "Backbone",
    "PointConv",
    "PointNet",
    "PointNet2",
    "build_backbone",
    "resolve_options",
]
