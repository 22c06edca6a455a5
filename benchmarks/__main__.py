"""Runs the benchmarks, and prints the tables of docs/performance.md and docs/accuracy.md."""

import argparse
import compileall
from importlib import import_module
from pathlib import Path

SUITES = (
    "cluster",
    "script",
    "flower",
    "startup",
    "simulator",
    "own_code",
    "forecasts",
    "features",
    "growth",
    "services",
    "checkpoints",
    "serving",
    "efficiency",
    "robustness",
    "online",
    "masks",
    "membership",
    "distance",
)

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(SUITES)}")
parser.add_argument("--data", type=Path, help="the folder of the public data sets")
arguments = parser.parse_args()
if unknown := {*arguments.suites} - {*SUITES}:
    parser.error(f"there is no suite {unknown.pop()}")
for package in ("pushsa", "agent", "coordinator"):  # as `pip install .` does
    compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
for suite in arguments.suites or SUITES:
    import_module(f"benchmarks.{suite}").main(
        *[arguments.data] * (suite in ("flower", "efficiency", "online", "distance"))
    )
