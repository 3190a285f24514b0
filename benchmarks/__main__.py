"""``python -m benchmarks [PART ...]``."""

import argparse
import logging
import os
from pkgutil import resolve_name

PARTS = {
    "speed": "speed:main",
    "jobs": "jobs:main",
    "public": "public:main",
    "commands": "commands:main",
    "ranks": "commands:ranks",
    "pages": "pages:main",
    "memory": "commands:memory",
    "training": "training:main",
    "callback": "training:callback_overhead",
    "precision": "precision:main",
    "traffic": "traffic:main",
    "host": "host:main",
    "kernels": "kernels:main",
    "estimators": "estimators:main",
    "interactions": "interactions:main",
    "bias": "bias:main",
    "sharing": "sharing:main",
    "paper_table": "paper_table:main",
    "faithfulness": "faithfulness:main",
}

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the command does; page faults would slow the baselines most
logging.getLogger("pcinterp").setLevel(logging.ERROR)
parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument(
    "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}, or all; by default speed and commands"
)
parts = parser.parse_args().parts or ["speed", "commands"]
if unknown := set(parts) - {*PARTS, "all"}:
    parser.error(f"unknown part {unknown.pop()}")
for part in PARTS if "all" in parts else parts:
    resolve_name(f"benchmarks.{PARTS[part]}")()
