"""How the compiled engine lays its tables and its state out in vectors."""

import math
from typing import NamedTuple

import numpy as np

from pushsa.engines import kernels
from pushsa.engines.lanes import LANES
from pushsa_agent.arrays import Floats
from pushsa_agent.learning.tables import DenseTerms, Tables

_WIDEST = 16  # lanes
_IN_REGISTERS = 48  # numbers; a multiple of every count of lanes
_MANY_REPLICAS = 16
_MAX_ROWS_VALUES = 2**22


class Layout(NamedTuple):
    agents: int
    replicas: int
    size: int  # K
    is_across: bool  # a vector runs across replicas, and not along θ

    @classmethod
    def of(cls, terms: Tables, agents: int, replicas: int, may_go_across: bool) -> "Layout":
        """Across, a sample's terms are rearranged once a round, which pays if agents share them."""
        if isinstance(terms, DenseTerms):
            size, may_go_across = terms.offsets.shape[2], may_go_across and len(terms.matrices) == 1
        else:
            size = terms.features.shape[1]
        is_small = (
            size <= _WIDEST and terms.offsets[0].size * (agents + 2 * size) < _MAX_ROWS_VALUES
        )
        return cls(
            agents, replicas, size, may_go_across and is_small and replicas >= _MANY_REPLICAS
        )

    @property
    def lanes(self) -> int:
        if self.is_across:
            return 4
        return self.size + -self.size % 4 if self.size <= _WIDEST else LANES

    @property
    def width(self) -> int:
        return self.size * self.lanes if self.is_across else self.size + -self.size % self.lanes

    @property
    def groups(self) -> int:
        """Of replicas that share their vectors."""
        return -(-self.replicas // self.lanes) if self.is_across else self.replicas

    def read(self, flat: Floats) -> Floats:
        """As (agent, replica, K)."""
        by_replica = self._by_group(flat).reshape(-1, self.agents, self.size)
        return by_replica[: self.replicas].swapaxes(0, 1)

    def write(self, flat: Floats, values: Floats) -> None:
        view = self._by_group(flat)
        values = np.broadcast_to(values, (self.agents, self.replicas, self.size)).swapaxes(0, 1)
        view[:] = np.resize(values, view.shape)

    def _by_group(self, flat: Floats) -> Floats:
        """A view, as (group, replica, agent, K)."""
        lanes = self.lanes if self.is_across else 1
        return flat.reshape(self.groups, self.agents, -1, lanes).transpose(0, 3, 1, 2)[
            ..., : self.size
        ]

    def constants(self, terms: Tables) -> dict[str, int]:
        return {
            "LANES": self.lanes,
            "IS_ACROSS": self.is_across,
            "WIDTH": self.width * (self.size <= _WIDEST),
            "AT_ONCE": min(self.width, _IN_REGISTERS),
            "IS_DENSE": isinstance(terms, DenseTerms),
            "HAS_TRACE": not isinstance(terms, DenseTerms) and bool(terms.carry.any()),
        }

    def tables(self, terms: Tables) -> kernels.Tables:
        nothing, no_states = np.empty(0), np.empty(0, np.int64)
        blank = kernels.Tables(
            self.width, nothing, 0, nothing, 0, 0, nothing, nothing, no_states, no_states,
            nothing, nothing, nothing,
        )  # fmt: skip
        if self.is_across:
            return blank._replace(rows=_padded(self._rows(terms), 4).ravel())
        if isinstance(terms, DenseTerms):
            columns = _padded(_padded(terms.matrices, self.lanes).swapaxes(2, 3), self.lanes)
            per_agent = columns[0].size * (len(columns) > 1)
            tables = blank._replace(columns=columns.ravel(), columns_per_agent=per_agent)
            return _with_offsets(tables, _padded(terms.offsets, self.lanes))
        return _with_offsets(blank, terms.offsets)._replace(
            features=_padded(terms.features, self.lanes).ravel(),
            directions=_padded(terms.directions, self.lanes).ravel(),
            here=terms.here,
            there=terms.there,
            discount=terms.discount,
            carry=terms.carry,
        )

    def _rows(self, terms: Tables) -> Floats:
        offsets = np.broadcast_to(terms.offsets, (self.agents, *terms.offsets.shape[1:]))
        if isinstance(terms, DenseTerms):
            shared = [terms.matrices[0]]
        else:
            shared = [terms.slopes(), terms.directions[terms.here], terms.carry]
        return np.hstack(
            [each.reshape(len(each), -1) for each in (*shared, offsets.swapaxes(0, 1))]
        )


def aligned(shape: tuple[int, ...]) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    room = np.zeros(size + kernels.CACHE_LINE)
    start = -(room.ctypes.data // 8) % kernels.CACHE_LINE
    return room[start : start + size].reshape(shape)


def _padded(vectors: Floats, multiple: int) -> Floats:
    size = vectors.shape[-1]
    padded = aligned((*vectors.shape[:-1], size + -size % multiple))
    padded[..., :size] = vectors
    return padded


def _with_offsets(tables: kernels.Tables, offsets: Floats) -> kernels.Tables:
    """By sample, so that agents which share one read one stretch of memory."""
    each = offsets[0, 0].size
    return tables._replace(
        offsets=offsets.swapaxes(0, 1).ravel(),
        offsets_per_sample=len(offsets) * each,
        offsets_per_agent=each * (len(offsets) > 1),
    )
