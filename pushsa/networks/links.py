"""A list of links with named ends, whatever it was read from, and the network that it makes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from pushsa.inputs import schema
from pushsa.networks.arcs import Arcs
from pushsa.networks.topology import ChanceArcs, Cycle, Topology
from pushsa_agent import limits
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.errors import InputError

VALUE_COLUMNS = ("round", "time", "probability", "delivery", "weight")
RANGES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "round": (lambda v: (v >= 0) & (v % 1 == 0) & (v < 2**62), "a whole number from 0"),
    "probability": (lambda v: (v >= 0) & (v <= 1), "between 0 and 1"),
    "delivery": (lambda v: (v >= 0) & (v <= 1), "between 0 and 1"),
}


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


@dataclass
class Links:
    names: list[str]
    source: Integers
    target: Integers
    directed: bool
    values: dict[str, Floats] = field(default_factory=dict)  # some of VALUE_COLUMNS
    notes: list[str] = field(default_factory=list)
    period: int = 0  # where silent rounds follow the last link
    aliases: list[dict[str, str]] = field(default_factory=list)  # a file's other names for nodes

    @classmethod
    def between(
        cls, sources: list[str], targets: list[str], directed: bool, nodes: list[str] | None = None
    ) -> "Links":
        names = sorted({*sources, *targets, *(nodes or ())}, key=natural)
        if not names:
            raise InputError("the network has no nodes.")
        number = {name: place for place, name in enumerate(names)}
        source, target = (np.array([number[n] for n in ends], int) for ends in (sources, targets))
        return cls(names, source, target, directed)

    def make_two_way(self, chosen: NDArray[np.bool_]) -> None:
        if chosen.all():
            self.directed = False
        elif self.directed:
            source, target = self.source, self.target
            self.source, self.target = np.r_[source, target[chosen]], np.r_[target, source[chosen]]
            self.values = {name: np.r_[each, each[chosen]] for name, each in self.values.items()}

    def keep_links(self, kept: NDArray[np.bool_]) -> None:
        self.source, self.target = self.source[kept], self.target[kept]
        self.values = {name: column[kept] for name, column in self.values.items()}

    def keep_nodes(self, names: list[str]) -> None:
        """Keep these nodes, and number them in this order."""
        place = {name: number for number, name in enumerate(names)}
        number = np.array([place.get(name, -1) for name in self.names])
        self.names, self.source, self.target = names, number[self.source], number[self.target]
        self.keep_links((self.source >= 0) & (self.target >= 0))

    def prune(self, spec: schema.NetworkKeys) -> None:
        """Drop weak links, and nodes outside the largest component, if asked."""
        if spec.bin and "time" not in self.values:
            raise InputError("`network.bin` needs a `time` column. Add one, or leave it out.")
        if spec.min_probability and not {"probability", "delivery"} & {*self.values}:
            raise InputError(
                "`network.min_probability` needs a `probability` or `delivery` column."
            )
        for name in ("probability", "delivery"):
            if name in self.values:
                chance = self.values[name]
                self.keep_links((chance > 0) & (chance >= (spec.min_probability or 0)))
        if spec.component:
            count = len(self.names)
            ends = self.source, self.target
            graph = scipy.sparse.csr_array((np.ones(len(self.source)), ends), shape=(count, count))
            labels = scipy.sparse.csgraph.connected_components(graph, self.directed, "strong")[1]
            kept = np.flatnonzero(labels == np.bincount(labels).argmax())
            self.notes.append(f"Kept the largest component: {len(kept):,} of {count:,} nodes.")
            self.keep_nodes([self.names[node] for node in kept])

    def topology(self, spec: schema.NetworkKeys, weighted: bool) -> Topology:
        agents = len(self.names)
        if len({"round", "time", "probability"} & {*self.values}) > 1:
            raise InputError("keep only one of the columns `round`, `time` and `probability`.")
        if "probability" in self.values:
            link = self._distinct("probability", np.zeros_like(self.source))
            link = link[self.source[link] != self.target[link]]
            chances = self.source[link], self.target[link], self.values["probability"][link]
            return ChanceArcs(agents, *chances, self.directed)

        graph, order = self._graphs(spec.bin)
        graphs = int(order.max()) + 1
        cure = "Use a wider `bin`." if "time" in self.values else "Use fewer rounds or links."
        limits.require_at_most(
            "arcs, with self-arcs,", graphs * agents + len(graph), limits.ARCS, cure
        )
        given = self.values.get("weight") if weighted else None
        if given is not None:
            self._distinct("weight", graph)
        ends = np.array([self.source, self.target])
        source, target = ends if self.directed else (ends, ends[::-1])
        given = None if given is None else np.tile(given, 1 if self.directed else 2)
        return Cycle(Arcs.of(agents, source, target, graph, graphs, given), order)

    def as_table(self) -> Any:
        """An edge table that reads back as these links."""
        import pandas as pd

        names = np.array(self.names)
        table = pd.DataFrame({"source": names[self.source], "target": names[self.target]})
        # Self-arcs in the last round keep lonely nodes, and silence at the period's end.
        closing = pd.DataFrame({"source": names, "target": names, "round": self.period - 1})
        return pd.concat([table.assign(round=self.values["round"].astype(int)), closing])

    def delivery(self) -> dict[tuple[int, int], float]:
        if "delivery" not in self.values:
            return {}
        self._distinct("delivery", np.zeros_like(self.source))
        arcs = zip(self.source.tolist(), self.target.tolist(), strict=True)
        rates = dict(zip(arcs, self.values["delivery"].tolist(), strict=True))
        return rates if self.directed else rates | {(b, a): r for (a, b), r in rates.items()}

    def _graphs(self, width: float | None) -> tuple[Integers, Integers]:
        """The graph of each link, and of each round."""
        if "round" in self.values:
            rounds, graph = np.unique(self.values["round"].astype(int), return_inverse=True)
            period = max(self.period, rounds.max(initial=0) + 1)
            cure = "If `round` holds times, call it `time`."
            limits.require_at_most("rounds in a period", period, limits.PERIOD, cure)
            order = np.full(period, len(rounds))  # rounds with no link share one empty graph
            order[rounds] = np.arange(len(rounds))
            return graph, order
        if "time" in self.values and len(self.source):
            time = self.values["time"]
            if width:
                # The nudge keeps 0.3 / 0.1 in bin 3, also when counting from 1970.
                time = time / width
                time = np.floor(time + np.clip(2 * np.spacing(abs(time)), 1e-9, 1e-3))
            bins, graph = np.unique(time, return_inverse=True)
            if width and len(bins) == 1:
                self.notes.append("All times fall in one `bin`, so the network never changes.")
            return graph, np.arange(len(bins))
        return np.zeros_like(self.source), np.zeros(1, int)

    def _distinct(self, column: str, graph: Integers) -> Integers:
        """One index for each distinct link. Its repeats must agree on the column."""
        ends = np.array([self.source, self.target])
        keys = np.vstack([graph, ends if self.directed else np.sort(ends, axis=0)])
        _, first, twin = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        values = self.values[column]
        if (clash := values != values[first][twin.ravel()]).any():
            one, other = (self.names[node] for node in ends[:, clash.argmax()])
            raise InputError(f"the link {one} → {other} is listed with two `{column}`s. Keep one.")
        return first
