"""What a checkpoint costs."""

from functools import partial

from benchmarks.cluster import on_processes
from benchmarks.timing import heading, medians, row
from benchmarks.workload import Workload
from pushsa.inputs.schema import ClusterKeys

_CHECKPOINT_S = ClusterKeys().checkpoint_s


def main():
    """At the default interval their cost is lost in the noise, so they come far more often here."""
    work, every = Workload(8, 4000), 20
    often = {"checkpoint_rounds": every, "block_rounds": every}
    clusters = {"with": often, "without": {"block_rounds": every}}
    rates = medians({name: partial(on_processes, work, cluster=c) for name, c in clusters.items()})
    each_s = every * (1 / rates["with"] - 1 / rates["without"])
    heading("Checkpoints, N = 8", "ms each", "share of the rate at the default interval")
    row(1e3 * each_s, f"{each_s / _CHECKPOINT_S:.2%}")
