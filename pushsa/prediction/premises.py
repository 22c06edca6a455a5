"""The figures that the paper's assumptions speak of. Each is None where it does not exist."""

from functools import cached_property

import numpy as np
import scipy

from pushsa.analysis.setup import Setup
from pushsa.networks import flow
from pushsa.networks.reach import Reach
from pushsa.networks.schedules import CyclicSchedule
from pushsa.networks.topology import Cycle
from pushsa.prediction.mixing import MixingTime
from pushsa_agent.arrays import Floats

_MAX_LYAPUNOV_DIMENSION = 1_000
_STEADY = 1e-9  # an influence that moves less than this is constant


class Premises:
    """Under a gain G, the problem is the one with G A(x) and G b^i(x)."""

    def __init__(self, setup: Setup, gain: Floats | None) -> None:
        self.setup, self.given_gain = setup, gain
        self.gain = np.eye(setup.dimension) if gain is None else gain

    @cached_property
    def _reach(self) -> Reach | None:
        topology = self.setup.network.topology
        return (
            Reach(topology)
            if isinstance(topology, Cycle) and not self.setup.communication.disconnected_agents
            else None
        )

    @cached_property
    def window(self) -> int | None:
        """L, with silent rounds counted."""
        return self._reach.window() * self.setup.network.every if self._reach else None

    @cached_property
    def diameter(self) -> tuple[int, bool] | None:
        """δ_max, and whether it is exact or only a bound."""
        if not self._reach or not self.window:
            return None
        return self._reach.diameter(self.window // self.setup.network.every)

    @cached_property
    def least_weight(self) -> float:
        """β. On random graphs, any weight is one over a degree, or more."""
        if isinstance(cycle := self.setup.communication.exchanges, CyclicSchedule):
            return float(cycle.period.weight.min())
        return 1 / self.setup.agents

    @cached_property
    def influence_swing(self) -> float | None:
        """How far any π^i_t moves within a period."""
        setup, cycle = self.setup, self.setup.communication.exchanges
        if setup.communication.is_doubly_stochastic:
            return 0.0
        if setup.communication.disconnected_agents or not isinstance(cycle, CyclicSchedule):
            return None
        low, high = np.ones(setup.agents), np.zeros(setup.agents)
        for influence in flow.influences(cycle, setup.agents):
            low, high = np.minimum(low, influence), np.maximum(high, influence)
        return float((high - low).max()) if (high - low > _STEADY * high).any() else 0.0

    @cached_property
    def largest_norms(self) -> tuple[float, float] | None:
        """A_max and b_max."""
        if (model := self.setup.model) is None:
            return None
        return float(model.matrix_norms(self.gain).max()), model.max_offset_norm(self.gain)

    @cached_property
    def gammas(self) -> tuple[float, float] | None:
        """The extreme eigenvalues of P, where Aᵀ P + P A = −I."""
        equation, size = self.setup.equation, self.setup.dimension
        if not equation or size > _MAX_LYAPUNOV_DIMENSION:
            return None
        if not equation.is_hurwitz(self.given_gain):
            return None
        solution = scipy.linalg.solve_continuous_lyapunov(
            (self.gain @ equation.matrix).T, -np.eye(size)
        )
        values = np.linalg.eigvalsh(solution + solution.T) / 2
        return (float(values[0]), float(values[-1])) if values[0] > 0 else None

    @cached_property
    def mixing_time(self) -> MixingTime | None:
        model = self.setup.model
        if model is None or model.has_trace or not MixingTime.can_follow(model):
            return None
        return MixingTime(model, self.gain)
