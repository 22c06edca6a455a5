"""Everything that a launcher needs to run a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pushsa_agent.agent import Agent, AgentJob
from pushsa_agent.member import Context
from pushsa_agent.members import COLLECTOR, COORDINATOR, ORACLE
from pushsa_agent.ports import Role
from pushsa_agent.transport import Cluster
from pushsa_coordinator.collector import Collector
from pushsa_coordinator.coordinator import Coordinator
from pushsa_coordinator.interfaces import Store
from pushsa_coordinator.oracle import Oracle, OracleJob
from pushsa_coordinator.pacing import CoordinatorJob


@dataclass(frozen=True)
class Jobs:
    cluster: Cluster
    coordinator: CoordinatorJob
    oracle: OracleJob
    store: Store
    agent: AgentJob
    max_restarts: int  # of each process

    def role(self, member: int) -> Callable[[Context], Role]:
        if member == COORDINATOR:
            return partial(Coordinator, job=self.coordinator)
        if member == ORACLE:
            return partial(Oracle, job=self.oracle)
        if member == COLLECTOR:
            return partial(Collector, store=self.store)
        return partial(Agent, job=self.agent)
