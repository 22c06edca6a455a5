"""What a site reads for itself, and how that completes the public tables."""

import base64
import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.tables import RankOneTerms, Tables
from pushsa_agent.readers.arrays import read_matrix, require_shape
from pushsa_agent.readers.regression import Columns, read_complete_rows, read_targets


class PrivateOffsets(NamedTuple):
    """b^i of a linear problem."""

    states: int
    size: int

    def complete(self, terms: Tables, file: Path, agent_name: str) -> Tables:
        offsets = read_matrix(file, "b")
        with blaming(file):
            require_shape(offsets, "b", S_K=tuple(self), N_S_K=(1, *self))
        return terms._replace(offsets=offsets.reshape(1, *self))


class PrivateRewards(NamedTuple):
    states: int
    here: Integers  # this and the next are by transition, in the user's numbering
    there: Integers

    def by_transition(self, rewards: Floats) -> Floats:
        states = self.states
        require_shape(rewards, "rewards", N_S=(None, states), N_S_S=(None, states, states))
        return rewards[:, self.here] if rewards.ndim == 2 else rewards[:, self.here, self.there]

    def complete(self, terms: Tables, file: Path, agent_name: str) -> Tables:
        with blaming(file):
            offsets = self.by_transition(read_matrix(file, "rewards").squeeze()[None])
        return terms._replace(offsets=offsets)


class PrivateTargets(NamedTuple):
    """A column that lines up with the rows of a shared table."""

    columns: Columns
    used: NDArray[np.bool_]  # the shared rows that lack no feature

    def complete(self, terms: Tables, file: Path, agent_name: str) -> Tables:
        return terms._replace(offsets=read_targets(file, self.columns, agent_name, self.used)[None])


class OwnRows(NamedTuple):
    """A whole table, which the planner has read too."""

    columns: Columns
    intercept: bool
    digest: str = ""  # known to the site alone

    def complete(self, terms: Tables, file: Path, agent_name: str) -> Tables:
        rows = read_complete_rows(file, self.columns, may_be_empty=True).values
        with blaming(file):
            return self._with_rows(terms, rows.tobytes())

    def complete_from_text(self, terms: Tables, text: str) -> Tables:
        try:
            return self._with_rows(terms, base64.b64decode(text))
        except ValueError:
            raise InputError("in `rows`: they are damaged. Copy the file again.") from None

    def _with_rows(self, terms: Tables, doubles: bytes) -> Tables:
        assert isinstance(terms, RankOneTerms)
        if rows_digest(doubles) != self.digest:
            raise InputError(
                "these are not the rows that were deployed for this agent. Give it its own table, "
                "unchanged, or deploy again."
            )
        rows = np.frombuffer(doubles).reshape(-1, len(self.columns.names))
        return RankOneTerms.of_rows(*design(rows, self.intercept), terms.bounds)


Private = PrivateOffsets | PrivateRewards | PrivateTargets | OwnRows


def rows_digest(doubles: bytes) -> str:
    return hashlib.sha256(doubles).hexdigest()


def rows_text(doubles: bytes) -> str:
    return base64.b64encode(doubles).decode()


def design(rows: Floats, intercept: bool) -> tuple[Floats, Floats]:
    """The features and the target of a site. With no rows it has one of zeros, and so no drift."""
    table = np.column_stack([np.ones((len(rows), int(intercept))), rows])
    table = table if len(table) else np.zeros((1, table.shape[1]))
    return table[:, :-1], table[None, :, -1]
