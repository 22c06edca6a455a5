"""The work that every contestant does: Push-SA on a one-way ring with a rotating chord."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

STATES = 32
DISCOUNT = 0.9
STEP = {"size": 1.0, "power": 1, "offset": 20}
_MAX_CHORDS = 30


@dataclass(frozen=True)
class Workload:
    agents: int
    rounds: int
    size: int = 8  # K. Past the number of states, the problem is TD, which is of rank one.
    replicas: int = 1
    is_exponential: bool = False  # that network, in place of the ring and its chord

    @property
    def is_dense(self):
        return self.size <= STATES

    @property
    def warm_up(self):
        """Rounds that are not timed, in which connections are made. pushsa records this one."""
        return round(10 ** (int(10 * np.log10(self.rounds / 4)) / 10))

    @cached_property
    def hops(self):
        """For each round of the period, how far round the ring an agent's messages go."""
        if self.is_exponential:
            return [[2**power] for power in range((self.agents - 1).bit_length())]
        chords = range(2, 2 + min(self.agents - 2, _MAX_CHORDS))
        return [[1, chord] for chord in chords] or [[1]]

    @cached_property
    def arrays(self):
        rng, size = np.random.default_rng(0), self.size
        chain = {"P": rng.dirichlet(np.ones(STATES), STATES)}
        if self.is_dense:
            matrices = 0.3 * rng.normal(size=(STATES, size, size)) / np.sqrt(size) - np.eye(size)
            return chain | {"A": matrices, "b": rng.normal(size=(self.agents, STATES, size))}
        features = rng.normal(size=(STATES, size)) / np.sqrt(size)
        return chain | {"features": features, "rewards": rng.normal(size=(self.agents, STATES))}

    def steps(self):
        return STEP["size"] / (np.arange(self.rounds) + STEP["offset"])

    def drift(self, agent):
        """A function of the sample and θ. A sample of TD is the number of a transition."""
        if self.is_dense:
            matrices, offsets = list(self.arrays["A"]), list(self.arrays["b"][agent])
            return lambda x, theta: matrices[x] @ theta + offsets[x]
        features, rewards = list(self.arrays["features"]), self.arrays["rewards"][agent].tolist()

        def td(x, theta):
            here, there = features[x // STATES], features[x % STATES]
            return here * (rewards[x // STATES] + DISCOUNT * (there @ theta) - here @ theta)

        return td

    def arcs(self, round):
        hops, agents = self.hops[round], range(self.agents)
        return [(agent, (agent + hop) % self.agents) for hop in hops for agent in agents]

    def experiment(self, **keys):
        import pushsa

        arrays = self.arrays
        problem = (
            pushsa.linear(**arrays) if self.is_dense else pushsa.td(**arrays, discount=DISCOUNT)
        )
        network = {"function": self.arcs, "period": len(self.hops)}
        keys = {"step": STEP, "replicas": self.replicas} | keys
        return pushsa.experiment(problem, network, self.rounds, **keys)

    @cached_property
    def answer(self):
        """Each agent's last θ, by the simulator."""
        import pushsa

        return pushsa.run(self.experiment(), "simulator", skip_checks=True).states["theta"][-1, 0]

    @cached_property
    def path(self):
        """The samples that pushsa draws, as (round, replica), for the others to follow."""
        from pushsa.planning.planner import make_plan

        return make_plan(self.experiment(), skip_checks=True).source().take(self.rounds)
