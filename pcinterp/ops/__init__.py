"""Small ops on packed clouds. ``plain`` defines each in torch; ``cpu`` and ``cuda`` hold faster twins."""

from pcinterp.ops.affine import Affine
from pcinterp.ops.backends import backend, backend_name
from pcinterp.ops.interface import Ops
from pcinterp.ops.rows import Rows

__all__ = ["Affine", "Ops", "Rows", "backend", "backend_name"]
