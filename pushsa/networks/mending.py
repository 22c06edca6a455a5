"""A network for other agents: with some taken out, or with more. It stays strongly connected."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from pushsa.markov import reachable
from pushsa.networks.arcs import Arcs
from pushsa.networks.builtin import builtin
from pushsa.networks.network import Network
from pushsa.networks.topology import ChanceArcs, Cycle, Topology
from pushsa_agent.arrays import Integers

# From the sources and targets of arcs to new ones, and the old arc that each takes its timing from.
Rewiring = Callable[[Integers, Integers], tuple[Integers, Integers, Integers]]


def among(network: Network, present: tuple[int, ...]) -> Network:
    """Who sent to an absent agent now sends to all that it led to. The rest are renumbered."""
    names, union = [network.names[agent] for agent in present], network.union
    if network.built_in or union is None:
        return _laid_out(network, names)
    number = np.full(union.agents, -1)
    number[list(present)] = range(len(present))
    relayed = number[union.source] < 0
    ends = union.source[relayed], union.target[relayed]
    onward = scipy.sparse.csr_array((np.ones(relayed.sum()), ends), shape=(union.agents,) * 2)

    def rewire(source: Integers, target: Integers) -> tuple[Integers, Integers, Integers]:
        is_sent = number[source] >= 0
        kept = np.flatnonzero(is_sent & (number[target] >= 0))
        origins, targets = [kept], [target[kept]]
        for absent in np.flatnonzero(number < 0):
            heirs = np.flatnonzero(reachable(onward, np.array([absent])) & (number >= 0))
            arcs = np.flatnonzero(is_sent & (target == absent))
            origins.append(arcs.repeat(len(heirs)))
            targets.append(np.tile(heirs, len(arcs)))
        origin = np.concatenate(origins)
        return number[source[origin]], number[np.concatenate(targets)], origin

    return replace(network, names=names, topology=_rewired(network.topology, len(names), rewire))


def with_joiners(network: Network, joiners: list[str]) -> Network:
    """Each hears the source of one arc, and sends to its target, whenever that arc is there."""
    names, union, first = network.names + joiners, network.union, len(network.names)
    if network.built_in or union is None:
        return _laid_out(network, names)
    between = np.flatnonzero(union.source != union.target) if first > 1 else np.zeros(1, int)

    def rewire(source: Integers, target: Integers) -> tuple[Integers, Integers, Integers]:
        parts = [(source, target, np.arange(len(source)))]
        for place in range(len(joiners)):
            chosen = between[place % len(between)]
            arcs = np.flatnonzero(
                (source == union.source[chosen]) & (target == union.target[chosen])
            )
            joiner = np.full(len(arcs), first + place)
            parts += [(source[arcs], joiner, arcs), (joiner, target[arcs], arcs)]
        sources, targets, origins = map(np.concatenate, zip(*parts, strict=True))
        return sources, targets, origins

    return replace(network, names=names, topology=_rewired(network.topology, len(names), rewire))


def _laid_out(network: Network, names: list[str]) -> Network:
    assert network.built_in
    return replace(network, names=names, topology=builtin(network.built_in, len(names)))


def _rewired(topology: Topology, agents: int, rewire: Rewiring) -> Topology:
    """Links that ran both ways still do."""
    if isinstance(topology, Cycle):
        arcs = topology.arcs
        source, target, origin = rewire(arcs.source, arcs.target)
        ends = np.array([source, target])
        sources, targets = ends if len(arcs.one_way()) else (ends, ends[::-1])
        return replace(
            topology, arcs=Arcs.of(agents, sources, targets, arcs.graph[origin], arcs.graphs)
        )
    assert isinstance(topology, ChanceArcs)
    ends, chance = np.array([topology.source, topology.target]), topology.probability
    if not topology.directed:
        ends, chance = np.hstack([ends, ends[::-1]]), np.tile(chance, 2)
    source, target, origin = rewire(*ends)
    likeliest = np.argsort(-chance[origin], kind="stable")
    ends = np.array([source, target])[:, likeliest]
    ends, first = np.unique(
        ends if topology.directed else np.sort(ends, 0), axis=1, return_index=True
    )
    link = ends[0] != ends[1]
    chances = chance[origin][likeliest][first][link]
    return ChanceArcs(agents, ends[0, link], ends[1, link], chances, topology.directed)
