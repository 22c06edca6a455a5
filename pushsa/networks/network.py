"""A network with its agents' names, and the weights that it can carry."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import scipy

from pushsa.inputs.schema import NetworkKeys
from pushsa.networks import weights
from pushsa.networks.arcs import Arcs
from pushsa.networks.bounded import BoundedSchedule, Compiler
from pushsa.networks.schedules import CyclicSchedule, DrawnSchedule, SparseSchedule
from pushsa.networks.topology import Cycle, Topology
from pushsa_agent.arrays import Integers
from pushsa_agent.errors import InputError, suggestion
from pushsa_agent.learning.algorithm import Side
from pushsa_coordinator.services.interfaces import Schedule


class WeightsError(InputError):
    """The experiment asks for weights that its network cannot carry."""


def components(nodes: int, source: Integers, target: Integers) -> Integers:
    """A label for each node, shared within a strongly connected part."""
    graph = scipy.sparse.csr_array(
        (np.ones(len(source), bool), (source, target)), shape=(nodes, nodes)
    )
    labels: Integers = scipy.sparse.csgraph.connected_components(graph, connection="strong")[1]
    return labels


def outside_largest_component(nodes: int, source: Integers, target: Integers) -> list[int]:
    labels = components(nodes, source, target)
    outside: list[int] = np.flatnonzero(labels != np.bincount(labels).argmax()).tolist()
    return outside


@dataclass(frozen=True)
class Network:
    names: list[str]
    topology: Topology
    every: int
    seed: int
    delivery: dict[tuple[int, int], float] = field(default_factory=dict)
    built_in: NetworkKeys | None = None  # which can be laid out for any number of agents

    @cached_property
    def union(self) -> Arcs | None:
        """Every arc that can occur; None if all can."""
        return self.topology.union()

    @cached_property
    def arcs_per_round(self) -> float:
        topology = self.topology
        if isinstance(topology, Cycle):
            return float(np.bincount(topology.arcs.graph).max())
        return topology.work_per_round

    def disconnected_agents(self, without: Collection[tuple[int, int]] = ()) -> list[str]:
        """The agents outside the largest strongly connected part."""
        if (union := self.union) is None:
            return []
        agents = len(self.names)
        keys = union.source.astype(np.int64) * agents + union.target
        alive = ~np.isin(keys, [source * agents + target for source, target in without])
        outside = outside_largest_component(agents, union.source[alive], union.target[alive])
        return [self.names[node] for node in outside]

    def exchanges(self, name: str, side: Side, compiler: Compiler | None = None) -> Schedule:
        """The schedule of the rounds that communicate."""
        if objection := self.objection(name, side):
            raise WeightsError(f'`algorithm.weights` = "{name}" {objection}')
        if name == "bounded":
            arcs = self.exchanges("uniform", side)
            return BoundedSchedule(arcs, len(self.names), compiler)
        weigh = partial(weights.BY_NAME[name], side=side)
        if isinstance(self.topology, Cycle):
            return CyclicSchedule(self.topology, weigh)
        return DrawnSchedule(self.topology, weigh, self.seed)

    def agent_named(self, name: str, key: str) -> int:
        if name not in self._numbers:
            raise InputError(
                f"in `{key}`: there is no agent `{name}`. {suggestion(name, self.names)}"
            )
        return self._numbers[name]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: agent for agent, name in enumerate(self.names)}

    def with_silent_rounds(self, exchanges: Schedule) -> Schedule:
        return (
            exchanges if self.every == 1 else SparseSchedule(exchanges, self.every, len(self.names))
        )

    def objection(self, name: str, side: Side) -> str:
        """Why such weights are undefined here, if they are."""
        topology, cure = self.topology, "Leave the key out, with Push-SA for the plain average."
        if name == "file" and not (isinstance(topology, Cycle) and topology.arcs.given is not None):
            return "needs a network file with a `weight` on every link, and no `probability`."
        if name == "bounded" and side == "row":
            return 'is for push weights. Leave the key out, or set algorithm.name = "push-sa".'
        if name in ("uniform", "bounded"):
            return ""
        if not isinstance(topology, Cycle):
            return "" if topology.two_way else f"is undefined on random one-way arcs. {cure}"
        arcs = topology.arcs
        if name == "file":
            return self._objection_to_given(topology, side)
        if name == "metropolis":
            faulty, fault = arcs.one_way(), "is one-way"
        else:
            labels = components(arcs.graphs * arcs.agents, arcs.tail, arcs.head)
            faulty = np.flatnonzero(labels[arcs.tail] != labels[arcs.head])
            fault = "lies on no cycle of its round"
        return (
            f"is undefined, as {self._arc(topology, faulty[0])} {fault}. {cure}"
            if len(faulty)
            else ""
        )

    def _objection_to_given(self, cycle: Cycle, side: Side) -> str:
        arcs, weight = cycle.arcs, weights.given(cycle.arcs, side)
        node = weights.summed_over(arcs, side)
        sums = np.bincount(node, weight)[node]
        way = "into" if side == "row" else "out of"
        rule = (
            f"This algorithm needs {side}-stochastic weights: those {way} each agent are positive "
            "and sum to 1 with its own. pushsa never rescales them: correct the file"
        )
        rule += ', or use "push-sa" for column-stochastic ones.' if side == "row" else "."
        if (off := ~(abs(sums - 1) <= 1e-9)).any():
            arc = int(off.argmax())
            agent, when = self.names[node[arc] % arcs.agents], self._when(cycle, arc)
            return f"is refused: the weights {way} {agent}{when} sum to {sums[arc]:.10g}. {rule}"
        if (empty := weight <= 1e-12).any():
            arc = int(empty.argmax())
            return f"is refused: {self._arc(cycle, arc)} has the weight {weight[arc]:.3g}. {rule}"
        return ""

    def _arc(self, cycle: Cycle, arc: int) -> str:
        source, target = self.names[cycle.arcs.source[arc]], self.names[cycle.arcs.target[arc]]
        return f"the arc {source} → {target}{self._when(cycle, arc)}"

    @staticmethod
    def _when(cycle: Cycle, arc: int) -> str:
        round = (cycle.order == cycle.arcs.graph[arc]).argmax()
        return f" in round {round}" if len(cycle.order) > 1 else ""
