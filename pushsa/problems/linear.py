"""kind = "linear": A(x) and b^i(x) given outright, on the states of a chain."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import scipy
from pydantic import model_validator

from pushsa.inputs.code import load_code
from pushsa.inputs.schema import CodeName, Experiment, File, ProblemKeys
from pushsa.problems.chain import Chain, stationary_law
from pushsa.problems.models import DenseModel
from pushsa.problems.problem import FiniteProblem, numbered, require_agents
from pushsa_agent import limits
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.private import PrivateOffsets
from pushsa_agent.learning.tables import DenseTerms
from pushsa_agent.readers.arrays import (
    origin_of,
    read_arrays,
    require_probabilities,
    require_shape,
)
from pushsa_agent.users_code import users_code


class ArrayKeys(ProblemKeys):
    """Of a kind that can be given as named arrays."""

    file_keys: ClassVar[tuple[str, ...]] = ("file",)
    code_keys = ("arrays",)

    file: File = None
    arrays: CodeName | None = None

    def data(self, experiment: Experiment) -> Any:
        if self.arrays is None:
            return self.file
        with users_code("`problem.arrays`"):
            return load_code(self.arrays, experiment.code, "problem.arrays").function()


class LinearKeys(ArrayKeys):
    kind: Literal["linear"]

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.require_one_of("file", "arrays")
        return self

    def build(self, experiment: Experiment, agents: int | None) -> FiniteProblem:
        return _linear_problem(self.data(experiment), agents, self.own_samples)


def _linear_problem(data: Any, agents: int | None, own_samples: bool) -> FiniteProblem:
    arrays = read_arrays(data, ["P", "A"], ["b", "start", "replay"])
    with blaming(origin_of(data)):
        transitions = require_probabilities(square(arrays["P"]), "P")
        states, matrices, offsets = len(transitions), arrays["A"], arrays.get("b")
        size = matrices.shape[-1] if matrices.ndim else 0
        require_shape(matrices, "A", S_K_K=(states, size, size), N_S_K_K=(None, states, size, size))
        fixed = len(matrices) if matrices.ndim == 4 else None
        if offsets is not None:
            require_shape(offsets, "b", N_S_K=(fixed, states, size))
            fixed = len(offsets)
        start = start_law(arrays, states) if "start" in arrays else stationary_law(transitions)
        replay = _replay(arrays["replay"], states, own_samples) if "replay" in arrays else None

    # One more node, before the first round, draws X_0.
    emission = scipy.sparse.csr_array(np.vstack([transitions, start]))
    chain = Chain(emission, np.arange(states), np.array([states]))
    terms = DenseTerms(
        matrices.reshape(-1, states, size, size),
        np.zeros((1, states, size)) if offsets is None else offsets,
    )
    return FiniteProblem.of(
        DenseModel(chain, terms, own_samples),
        PrivateOffsets(states, size) if offsets is None else None,
        names=numbered(size),
        agents=fixed or require_agents(agents),
        has_numbered_data=offsets is not None,
        replay=replay,
    )


def square(transitions: Floats) -> Floats:
    states = len(np.atleast_1d(transitions))
    require_shape(transitions, "P", S_S=(states, states))
    limits.require_at_most("states", states, limits.STATES)
    limits.require_at_most("transitions", int(np.count_nonzero(transitions)), limits.TRANSITIONS)
    return transitions


def start_law(arrays: dict[str, Floats], states: int) -> Floats:
    require_shape(arrays["start"], "start", S=(states,))
    return require_probabilities(arrays["start"], "start")


def _replay(path: Floats, states: int, own_samples: bool) -> Integers:
    require_shape(path, "replay", T=(None,))
    if own_samples:
        raise InputError('`replay` is one path for all agents. Leave out samples = "independent".')
    if (faulty := ~np.isin(path, np.arange(states))).any():
        round = int(faulty.argmax())
        raise InputError(f"`replay`[{round}] is {path[round]:g}; states are 0 to {states - 1}.")
    return path.astype(np.int64)
