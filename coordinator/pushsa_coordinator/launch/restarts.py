"""How often a launcher may restart each process, and what it says when one dies."""

from collections import Counter
from collections.abc import Callable

from pushsa_agent.protocol.messages import Outcome


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


class Restarts:
    def __init__(self, limit: int, announce: Callable[[str], None]) -> None:
        self.used: Counter[int] = Counter()  # by member
        self._limit = limit
        self._announce = announce

    def record(self, member: int, cause: str) -> Outcome | None:
        """Count a restart or, if none is left, return the run's outcome."""
        if self.used[member] >= self._limit:
            exhausted = f"cluster.restarts = {self._limit} allows no more restarts"
            return Outcome("failed", f"{cause}, and {exhausted}.")
        self.used[member] += 1
        self._announce(f"{cause}. Restarting it from the last checkpoint.")
        return None
