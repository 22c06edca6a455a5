"""The built-in kinds of network."""

import math

import numpy as np

from pushsa.inputs.schema import NetworkKeys
from pushsa.networks.arcs import Arcs
from pushsa.networks.topology import ChanceArcs, Cycle, Gossip, RandomArcs, Topology
from pushsa_agent import limits
from pushsa_agent.arrays import Integers


def builtin(spec: NetworkKeys, agents: int) -> Topology:
    node = np.arange(agents)
    match spec.kind:
        case "ring":
            arcs = Arcs.of(agents, node, (node + 1) % agents)
        case "line":
            arcs = _two_way(agents, node[:-1], node[1:])
        case "star":
            arcs = _two_way(agents, node, node * 0)
        case "grid":
            columns = _grid_columns(agents)
            left, above = node[:-1][(node[:-1] + 1) % columns != 0], node[:-columns]
            arcs = _two_way(agents, np.r_[left, above], np.r_[left + 1, above + columns])
        case "complete":
            limits.require_at_most("arcs", agents**2, limits.ARCS, 'Try kind = "exponential".')
            arcs = Arcs.of(agents, node, node[:, None])
        case "funnel":
            arcs = Arcs.of(agents, node, [(node + 1) % agents, node * 0])
        case "exponential":
            hop = np.arange(max(1, (agents - 1).bit_length()))[:, None]
            arcs = Arcs.of(agents, node, (node + 2**hop) % agents, hop, len(hop))
        case "random" if spec.directed is False:
            assert spec.probability
            pairs = agents * (agents - 1) // 2
            limits.require_at_most("pairs of agents", pairs, limits.ARCS, "Use fewer agents.")
            one, other = np.triu_indices(agents, 1)
            return ChanceArcs(agents, one, other, np.full(pairs, spec.probability), directed=False)
        case "random":
            assert spec.probability
            arcs_a_round = spec.probability * agents**2
            limits.require_at_most("arcs", arcs_a_round, limits.ARCS, "Lower the `probability`.")
            return RandomArcs(agents, spec.probability)
        case _:
            return Gossip(agents)
    if spec.directed is False:
        ends = np.array([arcs.source, arcs.target])
        arcs = Arcs.of(agents, ends, ends[::-1], arcs.graph, arcs.graphs)
    return Cycle.through(arcs)


def _two_way(agents: int, one: Integers, other: Integers) -> Arcs:
    return Arcs.of(agents, [one, other], [other, one])


def _grid_columns(agents: int) -> int:
    """The squarest full rectangle; a prime count leaves the last row short."""
    side = math.isqrt(agents)
    rows = next(rows for rows in range(side, 0, -1) if agents % rows == 0)
    return agents // rows if rows > 1 else side + 1
