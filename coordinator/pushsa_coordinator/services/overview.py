"""What a run is doing, for people to watch: its pace, each agent's state, and a recent graph."""

import numpy as np

from pushsa_agent.protocol.graphs import Graphs
from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.messages import AgentState, Overview, RoundArcs
from pushsa_coordinator.services import diagnosis
from pushsa_coordinator.services.roster import Roster

_MAX_ARCS = 2_000
_LATE_HEARTBEATS = 3


class RecentArcs:
    """Picks another round of a block each time, or a short cycle would always look the same."""

    def __init__(self) -> None:
        self._block: tuple[int, Graphs] | None = None
        self._picks = 0
        self._arcs: RoundArcs | None = None

    def note(self, first: int, graphs: Graphs) -> None:
        self._block = first, graphs

    def pick(self) -> RoundArcs | None:
        """Of a round with any message."""
        if self._block and len(rounds := np.flatnonzero(self._block[1].messages())):
            first, graphs = self._block
            self._picks += 1
            offset = int(rounds[self._picks % len(rounds)])
            graph = graphs.of_round[offset]
            own = slice(*graphs.bounds()[graph : graph + 2])
            source, target = graphs.source[own], graphs.target[own]
            arcs = np.flatnonzero(source != target)
            shown = arcs[:: 1 + (len(arcs) - 1) // _MAX_ARCS]
            ends = (tuple(each[shown].tolist()) for each in (source, target))
            self._arcs = RoundArcs(first + offset, len(arcs), *ends)
        return self._arcs


class Overviews:
    def __init__(self, context: Context, roster: Roster) -> None:
        self.arcs = RecentArcs()
        self._context, self._roster = context, roster
        self._shown = context.clock(), 0, 0.0  # time, round and rate of the last

    def current(self, notice: str) -> Overview:
        context, roster, now = self._context, self._roster, self._context.clock()
        (shown_at, shown_round, rate), round = self._shown, roster.slowest_round()
        if now > shown_at:
            current = max(0, round - shown_round) / (now - shown_at) if shown_round else 0.0
            rate = (rate + current) / 2 if rate else current
        self._shown = now, round, rate
        awaited = {*roster.awaited()}
        agents = tuple(self._state(a, a in awaited) for a in range(len(context.agent_names)))
        waits = diagnosis.waits(context, roster)
        return Overview(round, rate, waits, notice, agents, self.arcs.pick())

    def _state(self, agent: int, is_awaited: bool) -> AgentState:
        roster, late_s = self._roster, _LATE_HEARTBEATS * self._context.timing.heartbeat_s
        if not (is_awaited and (presence := roster.present.get(agent))):
            return AgentState("silent" if is_awaited else "absent", 0, ())
        beat = presence.latest
        if roster.silence_s(agent) > late_s:
            return AgentState("silent", beat.round, ())
        if not beat.ready:
            return AgentState("starting", beat.round, ())
        # Every agent waits a moment in every round. That counts only once it makes no progress.
        if self._context.clock() - presence.progress_at > late_s:
            return AgentState("waiting", beat.round, tuple(filter(roster.knows, beat.waiting_for)))
        return AgentState("running", beat.round, ())
