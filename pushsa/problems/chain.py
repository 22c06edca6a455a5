"""A finite source of samples, in one form for every kind of problem.

The chain sits at a *node*, draws a sample x from that node's row of `emission`, and moves to
`successor[x]`. For TD a node is a state and a sample is a transition; random rows of a table have
a single node. Sums over the future then need one unknown a node, not one a sample.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from pushsa.markov import LongRun, reachable
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.errors import InputError
from pushsa_agent.learning.sources import DRAW_BITS, Moves, Walk

_WAITS = 32


class _Averaging(NamedTuple):
    weights: Any  # sparse, (chains, places)
    owner: Integers | None  # of each place, if there are several chains

    @classmethod
    def of(cls, law: Floats, owner: Integers | None) -> Self:
        chain = np.zeros(len(law), int) if owner is None else owner
        return cls(scipy.sparse.csr_array((law, (chain, np.arange(len(law))))), owner)

    def centred(self, values: Floats, out: Floats | None = None) -> Floats:
        means = self.weights @ values
        centred: Floats = np.subtract(
            values, means if self.owner is None else means[self.owner], out
        )
        return centred


@dataclass(frozen=True)
class Chain:
    emission: Any  # sparse, (nodes, samples)
    successor: Integers
    starts: Integers  # one node; or one for each agent, where each has a chain of its own
    owner: Integers | None = None  # then, the agent of each sample

    def arrival(self, factor: Floats | float = 1.0) -> Any:
        """Sparse (samples, nodes): `factor` where a sample leads to a node."""
        samples = len(self.successor)
        entries = np.broadcast_to(factor, samples), self.successor, np.arange(samples + 1)
        return scipy.sparse.csr_array(entries, shape=self.emission.shape[::-1])

    @cached_property
    def _long_run(self) -> LongRun:
        return LongRun(self.emission @ self.arrival())

    @cached_property
    def _pins(self) -> Integers:
        closed = self._long_run.pins
        pins: Integers = closed[np.isin(closed, self.visited)]
        if len(pins) > len(self.starts):
            raise InputError(
                f"the chain can settle in {len(pins)} separate sets of states, so θ* would depend "
                "on chance. Connect them, give a `start` inside one, or mark `terminal` states."
            )
        return pins

    @cached_property
    def node_law(self) -> Floats:
        return self._long_run.law(self._pins)

    @cached_property
    def law(self) -> Floats:
        """How often each sample comes in the long run. Each agent's own chain sums to 1."""
        law: Floats = self.node_law @ self.emission
        return law

    @cached_property
    def period(self) -> int:
        return max(self._long_run.period(pin) for pin in self._pins)

    @cached_property
    def visited(self) -> Integers:
        """The nodes that the chain can reach."""
        return np.flatnonzero(reachable(self._long_run.matrix, self.starts))

    @cached_property
    def is_fixed(self) -> bool:
        """Whether the samples are the same in every run."""
        return bool(np.diff(self.emission.indptr)[self.visited].max() == 1)

    def node_law_at(self, round: int) -> Floats:
        """At about that round: it takes a few geometric waits, so the cost does not grow."""
        law, stay = np.zeros(len(self.node_law)), round / (round + _WAITS)
        law[self.starts] = 1
        resolvent = self._resolvent(self.arrival(stay))
        for _ in range(_WAITS):
            law = (1 - stay) * resolvent.solve(law, trans="T")
        return law

    def mass(self, influence: Floats) -> Floats:
        """The law, with each agent's own chain weighted by its influence."""
        return self.law if self.owner is None else self.law * influence[self.owner]

    @cached_property
    def _by_sample(self) -> _Averaging:
        return _Averaging.of(self.law, self.owner)

    @cached_property
    def _by_node(self) -> _Averaging:
        if self.owner is None:
            return _Averaging.of(self.node_law, None)
        moves, owner = self.emission.tocoo(), np.zeros(len(self.node_law), int)
        owner[moves.row] = self.owner[moves.col]
        return _Averaging.of(self.node_law, owner)

    def centred(self, values: Floats, out: Floats | None = None) -> Floats:
        """Values by sample, shaped (samples, K), less their long-run mean."""
        return self._by_sample.centred(values, out)

    def future(self, values: Floats) -> Floats:
        """For each sample, the expected sum of all later centred values (Poisson's equation)."""
        return self.ahead(values)[self.successor]

    def ahead(self, values: Any, basis: Floats | None = None) -> Floats:
        """The same by node, from its own sample on. Values may be sparse, over a basis."""
        return self._by_node.centred(
            self._long_run.accumulate(self._by_node.centred(_over(self.emission @ values, basis)))
        )

    def behind(self, values: Any, basis: Floats | None = None) -> Floats:
        """Given each node, the expected sum of all earlier centred values."""
        law = np.where(self.node_law > 0, self.node_law, np.inf)[:, None]
        arriving = self._by_node.centred(_over(self.arrival(self.law).T @ values, basis) / law)
        joint = self._long_run.accumulate(self.node_law[:, None] * arriving, backwards=True)
        return self._by_node.centred(joint / law)

    @cached_property
    def origins(self) -> Any:
        """Sparse (samples, nodes): the chance that a sample came from each node."""
        shares = scipy.sparse.diags_array(1 / np.where(self.law > 0, self.law, np.inf))
        return scipy.sparse.csr_array(
            shares @ self.emission.T @ scipy.sparse.diags_array(self.node_law)
        )

    def _given_sample(self, joint: Floats) -> Floats:
        means: Floats = (joint.T / np.where(self.law > 0, self.law, np.inf)).T
        return means

    def discounted_future(self, values: Floats, carry: Floats) -> Floats:
        """For each sample, the expected sum of later values, each move scaled by `carry`."""
        if not carry.any():
            return np.zeros_like(values)
        onward = self.arrival(carry)
        later: Floats = onward @ self._resolvent(onward).solve(self.emission @ values)
        return later

    def discounted_past(self, values: Floats, carry: Floats) -> Floats:
        """Given each sample, the expected sum of earlier values, each move scaled by `carry`."""
        if not carry.any():
            return np.zeros_like(values)
        onward = self.arrival(carry)
        arriving = onward.T @ (values.T * self.law).T
        joint = self.emission.T @ self._resolvent(onward).solve(arriving, trans="T")
        return self._given_sample(joint)

    def _resolvent(self, onward: Any) -> Any:
        identity = scipy.sparse.eye_array(self.emission.shape[0])
        return scipy.sparse.linalg.splu(scipy.sparse.csc_array(identity - self.emission @ onward))

    def walk(self, seed: int, replicas: int, agents: int | None) -> Walk:
        return Walk(self._moves(), self.starts, seed, replicas, agents)

    def _moves(self) -> Moves:
        rows = self.emission
        lengths, firsts = np.diff(rows.indptr), rows.indptr[:-1]
        node = np.repeat(np.arange(len(lengths)), lengths)
        # Summed as integers, so that a late row loses no precision to the rows before it.
        running = np.cumsum(np.round(rows.data * 2.0**DRAW_BITS).astype(np.int64))
        within = running - np.concatenate([[0], running])[firsts][node]
        within = np.minimum(within, 2**DRAW_BITS)
        within[rows.indptr[1:][lengths > 0] - 1] = 2**DRAW_BITS
        sample = rows.indices.astype(np.int32)
        bounds, successor = rows.indptr.astype(np.int64), self.successor[sample].astype(np.int64)
        return Moves.of((node << DRAW_BITS) + within, sample, successor, bounds)


def _over(values: Any, basis: Floats | None) -> Floats:
    return np.asarray(values if basis is None else values @ basis)


def stationary_law(transitions: Floats) -> Floats:
    long_run = LongRun(transitions)
    if len(long_run.pins) > 1:
        raise InputError(
            f"`P` has {len(long_run.pins)} separate closed sets of states, so it has no one "
            "stationary law. Connect them, give a `start` inside one, or mark `terminal` states."
        )
    return long_run.law(long_run.pins)
