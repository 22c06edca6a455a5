"""Who sends to whom, and how much, worked out from the schedule."""

from typing import NamedTuple

import numpy as np

from pushsa.analysis.setup import Setup
from pushsa.networks.schedules import CyclicSchedule
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.protocol.graphs import Graphs

_SAMPLE_ARCS = 2**17


class Traffic(NamedTuple):
    sent: Floats  # messages, by agent
    received: Floats
    is_exact: bool  # or scaled up from the first rounds of a random schedule


def traffic(setup: Setup, rounds: int) -> Traffic:
    talks = -(-rounds // setup.network.every)
    if isinstance(arcs := setup.network.exchanges("uniform", "column"), CyclicSchedule):
        graphs, is_exact = arcs.period, True
        periods, rest = divmod(talks, len(graphs.of_round))
        repeats = periods + 1.0 * (np.arange(len(graphs.of_round)) < rest)
    else:
        graphs = _first_rounds(setup, talks)
        is_exact = len(graphs.of_round) == talks
        repeats = np.full(len(graphs.of_round), talks / len(graphs.of_round))
    uses = np.bincount(graphs.of_round, repeats, int(graphs.graph[-1]) + 1)[graphs.graph]
    uses[graphs.source == graphs.target] = 0
    sent, received = (
        np.bincount(end, uses).astype(float) for end in (graphs.source, graphs.target)
    )
    return Traffic(sent, received, is_exact)


def typical_arcs(setup: Setup) -> tuple[Integers, Integers, int]:
    """Every arc that occurs; or, if any can, those of the first rounds, and how many rounds."""
    if (union := setup.network.union) is not None:
        between = union.source != union.target
        return union.source[between], union.target[between], 0
    graphs = _first_rounds(setup, setup.agents)
    between = graphs.source != graphs.target
    so_far = np.bincount(graphs.graph, between)[graphs.of_round].cumsum()
    rounds = min(len(so_far), int(np.searchsorted(so_far, setup.agents)) + 1)
    chosen = between & np.isin(graphs.graph, graphs.of_round[:rounds])
    return graphs.source[chosen], graphs.target[chosen], rounds


def _first_rounds(setup: Setup, most: int) -> Graphs:
    affordable = int(_SAMPLE_ARCS / setup.network.arcs_per_round)
    return setup.communication.exchanges.block(0, max(1, min(most, affordable)))
