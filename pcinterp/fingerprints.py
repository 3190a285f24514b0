"""Short names for contents."""

import hashlib
from typing import Any

import numpy as np


def fingerprint(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:20]


def cloud_fingerprint(points: np.ndarray, label: int, regions: np.ndarray) -> str:
    """What a results folder knows a cloud by."""
    return fingerprint(points, label, regions)
