"""Sources of samples for finite problems. The oracle loads this, so it needs only NumPy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pushsa_agent import seeds
from pushsa_agent.arrays import Integers, Samples, State

# A draw has this many random bits, which leaves room for a node's number above them.
DRAW_BITS = 39

# SplitMix64 (Steele, Lea and Flood, 2014): the n-th number of a stream is a hash of n, so a
# draw depends on no block size and needs no generator to be saved.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
Words = NDArray[np.uint64]


def scramble(z: Words) -> Words:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


class Moves(NamedTuple):
    """A chain's moves, sorted by node. The first whose threshold exceeds (node, draw) is taken."""

    threshold: Integers
    sample: Integers
    successor: Integers
    bounds: Integers  # of each node's moves


class Walk:
    """Paths of a chain: one for each replica or, given `agents`, for each replica and agent."""

    def __init__(
        self, moves: Moves, starts: Integers, seed: int, replicas: int, agents: int | None
    ) -> None:
        self.moves = moves
        self.shape = (replicas,) if agents is None else (replicas, agents)
        root = seeds.sequence(seed, seeds.Purpose.SAMPLES).generate_state(1, np.uint64)
        keys: Words = root.astype(np.uint64)
        for size in self.shape:
            keys = scramble(keys[..., None] + GOLDEN * np.arange(1, size + 1, dtype=np.uint64))
        self.keys: Words = keys.ravel()
        self._starts = np.broadcast_to(starts, self.shape).astype(np.int64).ravel()
        self.round = 0
        self.nodes: Integers = self._starts.copy()

    def take(self, count: int) -> Samples:
        samples = self.walk(count)
        self.round += count
        return samples.reshape(count, *self.shape)

    def walk(self, count: int) -> Samples:
        rounds = np.arange(self.round + 1, self.round + count + 1, dtype=np.uint64)
        words = scramble(self.keys + GOLDEN * rounds[:, None])
        taken = (words >> np.uint64(64 - DRAW_BITS)).astype(np.int64)
        search, onward = self.moves.threshold.searchsorted, self.moves.successor << DRAW_BITS
        at = self.nodes << DRAW_BITS
        for draws in taken:
            draws[:] = search(at + draws, "right")
            at = onward[draws]
        self.nodes = at >> DRAW_BITS
        return self.moves.sample[taken]

    def save(self) -> State:
        return {"round": np.array(self.round), "nodes": self.nodes.copy()}

    def restore(self, state: State) -> None:
        self.round = int(state.get("round", 0))
        self.nodes = state.get("nodes", self._starts).copy()


class Replay:
    """A recorded path, the same for every replica."""

    def __init__(self, path: Integers, replicas: int) -> None:
        self._path = path.astype(np.int32)
        self._replicas = replicas
        self._round = 0

    def take(self, count: int) -> Samples:
        self._round += count
        return self._path[self._round - count : self._round, None].repeat(self._replicas, axis=1)

    def save(self) -> State:
        return {"round": np.array(self._round)}

    def restore(self, state: State) -> None:
        self._round = int(state.get("round", 0))
