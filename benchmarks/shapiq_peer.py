"""Runs shapiq's RegressionMSR in its own environment, on a game at the other end of stdin and stdout."""

import json
import sys

import numpy as np
from shapiq import RegressionMSR


def game(coalitions: np.ndarray) -> np.ndarray:
    print(json.dumps({"coalitions": np.atleast_2d(coalitions).astype(bool).tolist()}), flush=True)
    return np.array(json.loads(input()))


result = RegressionMSR(32, index="SV", random_state=0).approximate(int(sys.argv[1]), game)
print(json.dumps({"values": [float(result[(player,)]) for player in range(32)]}), flush=True)
