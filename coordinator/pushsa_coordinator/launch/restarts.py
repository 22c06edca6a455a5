"""How often a launcher may restart each process, and what it says when one dies."""

from collections import Counter
from collections.abc import Callable

from pushsa_agent.protocol.messages import Outcome
from pushsa_coordinator.launch.jobs import Jobs

LEFT_OUT = Outcome("left")  # the run may go on without it


class Restarts:
    def __init__(self, jobs: Jobs, announce: Callable[[str], None]) -> None:
        self.used: Counter[int] = Counter()  # by member
        self._jobs = jobs
        self._announce = announce

    def record(self, member: int, cause: str) -> Outcome | None:
        """Count a restart or, if none is left, return the run's outcome or LEFT_OUT."""
        if self.used[member] >= self._jobs.max_restarts:
            limit = self._jobs.max_restarts
            reason = f"{cause}, and cluster.restarts = {limit} allows no more restarts."
            if not self._jobs.can_spare(member):
                return Outcome("failed", reason)
            self._announce(reason)
            return LEFT_OUT
        self.used[member] += 1
        self._announce(f"{cause}. Restarting it from the last checkpoint.")
        return None
