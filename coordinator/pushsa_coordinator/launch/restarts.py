"""How often a launcher may restart each process, and what it says when one dies."""

from collections import Counter
from collections.abc import Callable

from pushsa_agent.protocol.messages import Outcome


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


class Restarts:
    def __init__(self, most: int, announce: Callable[[str], None]) -> None:
        self.used: Counter[int] = Counter()  # by member
        self._most = most
        self._announce = announce

    def spend(self, member: int, death: str) -> Outcome | None:
        """Book a restart or, if none is left, return the end of the run."""
        if self.used[member] >= self._most:
            spent = f"cluster.restarts = {self._most} allows no more restarts"
            return Outcome("failed", f"{death}, and {spent}.")
        self.used[member] += 1
        self._announce(f"{death}. Restarting it from the last checkpoint.")
        return None
