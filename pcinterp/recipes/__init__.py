"""Training. The ``lightning_modules``, ``datamodules`` and ``configs`` folders are reached through this package.

A wheel holds them in here, so that they cannot collide with a user's own folders of those names; in a checkout
they are at the top level.
"""

from pathlib import Path

_HERE = Path(__file__).parent
ROOT = _HERE if (_HERE / "configs").exists() else _HERE.parents[1]
if ROOT != _HERE:
    __path__.append(str(ROOT))
