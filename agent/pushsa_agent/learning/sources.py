"""Sources of samples for finite problems: at the oracle, or at a site that has its own rows."""

from bisect import bisect_right
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pushsa_agent import seeds
from pushsa_agent.arrays import Integers, Samples, State

# A draw has this many random bits, which leaves room for a node's number above them.
DRAW_BITS = 39

# SplitMix64 (Steele, Lea and Flood, 2014): the n-th number of a stream is a hash of n, so a
# draw depends on no block size and needs no generator to be saved.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SHIFTS = tuple(map(np.uint64, (30, 27, 31)))
_FACTORS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_FEW_PATHS = _FEW_PIECES = 32  # up to here, a loop in Python is quicker than NumPy
_PIECE = 256  # samples; a power of 2
_GUIDE_CELLS, _MAX_GUIDE = 16, 2**20  # for each move of the longest row; in all
Words = NDArray[np.uint64]


def scramble(z: Words) -> Words:
    z = (z ^ (z >> _SHIFTS[0])) * _FACTORS[0]
    z = (z ^ (z >> _SHIFTS[1])) * _FACTORS[1]
    return z ^ (z >> _SHIFTS[2])


def path_keys(seed: int, shape: tuple[int, ...]) -> Words:
    root = seeds.sequence(seed, seeds.Purpose.SAMPLES).generate_state(1, np.uint64)
    keys: Words = root.astype(np.uint64)
    for size in shape:
        keys = scramble(keys[..., None] + GOLDEN * np.arange(1, size + 1, dtype=np.uint64))
    return keys.reshape(shape)


def draws(keys: Words, first: int, count: int) -> Integers:
    """As (sample, path), each of DRAW_BITS bits."""
    numbers = np.arange(first + 1, first + count + 1, dtype=np.uint64)
    words = scramble(keys + GOLDEN * numbers[:, None])
    return (words >> np.uint64(64 - DRAW_BITS)).astype(np.int64)


class SiteDraws(NamedTuple):
    """Which of its own rows a site takes. These are the rows that the oracle would draw for it."""

    keys: Words  # (replica, agent)
    is_random: bool

    def take(self, agent: int, rows: int, first: int, count: int) -> Samples:
        if self.is_random:
            return draws(self.keys[:, agent], first, count) * rows >> DRAW_BITS
        return (np.arange(first, first + count) % rows)[:, None].repeat(len(self.keys), axis=1)


class Moves(NamedTuple):
    """A chain's moves, sorted by node. The first whose threshold exceeds (node, draw) is taken."""

    threshold: Integers
    sample: Integers
    successor: Integers
    bounds: Integers  # of each node's moves
    guide: Integers  # by the top bits of (node, draw): the first move that they leave possible
    guide_shift: int

    @classmethod
    def of(
        cls, threshold: Integers, sample: Integers, successor: Integers, bounds: Integers
    ) -> Self:
        nodes, longest = len(bounds) - 1, int(np.diff(bounds).max())
        cells = min(_GUIDE_CELLS * longest, max(_MAX_GUIDE, 2 * len(sample)) // nodes)
        shift = DRAW_BITS - max(0, cells.bit_length() - 1)
        guide = threshold.searchsorted(np.arange(0, nodes << DRAW_BITS, 1 << shift), "right")
        return cls(threshold, sample, successor, bounds, guide.astype(np.int32), shift)

    def at(self, points: Integers) -> Integers:
        moves: Integers = self.guide.take(points >> self.guide_shift)
        flat, late = moves.ravel(), np.flatnonzero(self.threshold.take(moves) <= points)
        flat[late] = self.threshold.searchsorted(points.ravel()[late], "right")
        return moves


class Walk:
    """Paths of a chain: one for each replica or, given `agents`, for each replica and agent."""

    def __init__(
        self, moves: Moves, starts: Integers, seed: int, replicas: int, agents: int | None
    ) -> None:
        self.moves = moves
        self.shape = (replicas,) if agents is None else (replicas, agents)
        self.keys: Words = path_keys(seed, self.shape).ravel()
        nodes = np.arange(len(moves.bounds) - 1).repeat(np.diff(moves.bounds))
        self._never_leaves = np.array_equal(nodes, moves.successor)  # as when rows are drawn
        self._starts = np.broadcast_to(starts, self.shape).astype(np.int64).ravel()
        self.round = 0
        self.nodes: Integers = self._starts.copy()

    def take(self, count: int) -> Samples:
        samples = self.walk(count)
        self.round += count
        return samples.reshape(count, *self.shape)

    def walk(self, count: int) -> Samples:
        taken = draws(self.keys, self.round, count)
        if self._never_leaves:
            return self.moves.sample.take(self.moves.at((self.nodes << DRAW_BITS) + taken))
        moves = (
            self._in_step(self.nodes, taken) if len(self.keys) > _FEW_PATHS else self._few(taken)
        )
        self.nodes = self.moves.successor[moves[-1]].astype(np.int64)
        return self.moves.sample.take(moves)

    def _in_step(self, nodes: Integers, taken: Integers) -> Integers:
        moves = np.empty(taken.shape, np.int32)
        for each, out in zip(taken, moves, strict=True):
            out[:] = self.moves.at((nodes << DRAW_BITS) + each)
            nodes = self.moves.successor.take(out)
        return moves

    def _few(self, taken: Integers) -> Integers:
        return np.column_stack([*map(self._long_path, self.nodes.tolist(), taken.T)])

    def _long_path(self, node: int, taken: Integers) -> Integers:
        """Walks its pieces side by side, each from a guess, and then mends each one's start.

        Two walks on the same draws stay together once they meet, which most chains soon do.
        """
        moves, pieces = np.full(len(taken), -1), len(taken) // _PIECE
        if pieces >= _FEW_PIECES:
            by_piece = taken[: (done := pieces * _PIECE)].reshape(pieces, _PIECE).T.copy()
            moves[:done] = self._in_step(np.full(pieces, node), by_piece).T.ravel()
        threshold, _, successor, bounds = (column.data for column in self.moves[:4])
        known, draws, place = moves.data, np.ascontiguousarray(taken).data, 0
        while place < len(taken):
            point = (node << DRAW_BITS) + draws[place]
            move = bisect_right(threshold, point, bounds[node], bounds[node + 1])
            if move == known[place]:
                place |= _PIECE - 1
            else:
                known[place] = move
            node, place = successor[known[place]], place + 1
        return moves

    def save(self) -> State:
        return {"round": np.array(self.round), "nodes": self.nodes.copy()}

    def restore(self, state: State) -> None:
        self.round = int(state.get("round", 0))
        self.nodes = self._starts.copy()
        if "nodes" in state:  # agents may have been added since
            saved = state["nodes"].reshape(self.shape[0], -1)
            self.nodes.reshape(len(saved), -1)[:, : saved.shape[1]] = saved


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
