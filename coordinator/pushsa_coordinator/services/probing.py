"""Publishing a probe until the subscribers have received it."""

from collections.abc import Iterable

from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.messages import Probe


class Prober:
    """Probes often at first, for a quick start, then less often: each wakes every agent."""

    def __init__(self, context: Context, probe: Probe) -> None:
        self._context = context
        self._probe = probe
        self._began_at = self._probe_at = context.clock()

    def probe(self, topics: Iterable[int]) -> float:
        """Publish if it is time, and return the time until the next."""
        now = self._context.clock()
        if now >= self._probe_at:
            for topic in topics:
                self._context.network.publish(topic, self._probe)
            pause = 0.001 * (4 + len(self._context.agent_names)) + (now - self._began_at) / 4
            self._probe_at = now + min(pause, self._context.timing.heartbeat_s)
        return self._probe_at - now
