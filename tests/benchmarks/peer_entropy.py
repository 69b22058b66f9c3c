"""Time a peer's entropy balancing, and print its name, the seconds and the ATT."""

import sys
import time
from importlib.metadata import version

import ebal
import empirical_calibration as ec
import numpy as np
import pandas as pd

name, table = sys.argv[1], pd.read_csv(sys.argv[2])
started = time.perf_counter()
x, treated, y = table.drop(columns=["A", "Y"]).to_numpy(), table["A"].to_numpy(), table["Y"]
if name == "ebal":
    weights = ebal.ebal_bin(print_level=-1, PCA=False).ebalance(treated, x, y)["w"][treated == 0]
else:
    weights = ec.calibrate(x[treated == 0], x[treated == 1], objective=ec.Objective.ENTROPY)[0]
seconds = time.perf_counter() - started
effect = y[treated == 1].mean() - np.average(y[treated == 0], weights=np.ravel(weights))
print(f"{name} {version(name)},{seconds},{effect}")
