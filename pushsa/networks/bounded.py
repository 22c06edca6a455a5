"""Weights that keep every push weight within bounds. The coordinator loads this.

On a changing one-way graph the paper's weights can drain an agent's y, which divides its step. Here
an arc j → i carries min((y_j − 0.25) / out_j, (2 − y_i) / in_i) of it, and j keeps the rest. With a
floor alone, weight would pile up at one agent, and leave the others nothing to send.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pushsa_agent.arrays import Floats, State
from pushsa_agent.protocol.graphs import Graphs
from pushsa_agent.protocol.ledger import MIN_PUSH_WEIGHT
from pushsa_coordinator.services.interfaces import Schedule

MAX_PUSH_WEIGHT = 2.0
_CATCH_UP_ARCS = 2**18

Compiler = Callable[[Callable[..., None]], Callable[..., None]]


class BoundedSchedule(Schedule):
    """New weights on another schedule's arcs. It follows y, so it is quickest read in order."""

    def __init__(self, inner: Schedule, agents: int, compiler: Compiler | None = None) -> None:
        self._inner, self._agents = inner, agents
        self._weigh = compiler(_weigh_rounds) if compiler else _weigh_in_python
        self._round, self._y = 0, np.ones(agents)

    def block(self, first: int, count: int) -> Graphs:
        self._go_to(first)
        graphs = self._inner.block(first, count)
        graphs = graphs.only(graphs.of_round, graphs.bounds())
        nodes = graphs.graph.astype(np.int64) * self._agents
        ends = nodes + graphs.source, nodes + graphs.target
        outs, ins = (np.bincount(end)[end] for end in ends)
        weight, spare = np.empty(len(nodes)), np.empty((2, self._agents))
        arrays = graphs.bounds(), graphs.source, graphs.target, outs, ins, weight, self._y, *spare
        self._weigh(*arrays)
        self._round = first + count
        return graphs._replace(weight=weight)

    def save(self, round: int) -> State:
        self._go_to(round)
        return {"push_weights": self._y.copy()}

    def restore(self, round: int, state: State) -> None:
        if "push_weights" in state:
            self._round, self._y = round, state["push_weights"].copy()

    def _go_to(self, round: int) -> None:
        if round < self._round:
            self._round, self._y = 0, np.ones(self._agents)
        count = 1
        while self._round < round:
            arcs = len(self.block(self._round, min(count, round - self._round)).weight)
            count += count * (arcs < _CATCH_UP_ARCS)


def _weigh_in_python(*arrays: Any) -> None:
    _weigh_rounds(*[array.data for array in arrays])  # Python reads views faster than arrays


def _weigh_rounds(
    bounds: Any, source: Any, target: Any, outs: Any, ins: Any,
    weight: Floats, y: Floats, kept: Floats, next_y: Floats,
) -> None:  # fmt: skip
    """Fills in `weight`, and moves y on. The degrees `outs` and `ins` count the self-arc."""
    for round in range(len(bounds) - 1):
        for agent in range(len(y)):
            kept[agent], next_y[agent] = y[agent], 0.0
        for arc in range(bounds[round], bounds[round + 1]):
            j, i = source[arc], target[arc]
            if j != i:
                spare = (y[j] - MIN_PUSH_WEIGHT) / outs[arc]
                flow = max(0.0, min(spare, (MAX_PUSH_WEIGHT - y[i]) / ins[arc]))
                weight[arc] = flow / y[j]
                kept[j] -= flow
                next_y[i] += flow
        for arc in range(bounds[round], bounds[round + 1]):
            j = source[arc]
            if j == target[arc]:
                weight[arc] = kept[j] / y[j]
                y[j] = kept[j] + next_y[j]
