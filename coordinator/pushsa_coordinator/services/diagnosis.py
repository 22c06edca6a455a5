"""Messages that say who waits for whom, and which link is broken, from the heartbeats."""

from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.members import COLLECTOR, COORDINATOR, ORACLE
from pushsa_agent.transport import addresses
from pushsa_coordinator.services.roster import Roster

_MAX_NAMED = 8


def names(context: Context, members: list[int]) -> str:
    named = ", ".join(context.label(member) for member in members[:_MAX_NAMED])
    more = len(members) - _MAX_NAMED
    return f"{named} and {more} more" if more > 0 else named


def waits(context: Context, roster: Roster) -> tuple[str, ...]:
    """Who waits for whom, among the agents furthest behind."""
    beats = [beat for member, beat in roster.active().items() if member >= 0]
    waiting = sorted((beat for beat in beats if beat.waiting_for), key=lambda beat: beat.round)
    return tuple(
        f"{context.label(beat.identity.member)} waits for "
        f"{names(context, list(filter(roster.knows, beat.waiting_for)))} in round {beat.round:,}"
        for beat in waiting[:_MAX_NAMED]
    )


def broken_link(context: Context, roster: Roster, epoch: int, published: int | None) -> str:
    """Name the link that lost a message, once the run has stalled."""
    sender, receiver = _blocked_link(roster, epoch, published)
    # Publishers and the coordinator listen; on any other link, the receiver does.
    listener = sender if sender in (COORDINATOR, ORACLE) and receiver != COLLECTOR else receiver
    if COORDINATOR in (sender, receiver) or listener not in roster.present:
        address = context.identity.address
    else:
        address = roster[listener].identity.address
    text = f"Nothing gets from {context.label(sender)} to {context.label(receiver)} at {address}."
    host, port = addresses.split(address)
    beats, who = (presence.latest for presence in roster.present.values()), context.label(listener)
    hosts = {addresses.split(beat.identity.address)[0] for beat in beats}
    if all(map(addresses.is_loopback, hosts)):
        return text
    if addresses.is_loopback(host):
        cure = f"give {who} another with --advertise"
        return f"{text} No other host can reach a loopback address: {cure}."
    text += (
        f" The host of {who} must accept inbound TCP connections on port {port}. Open it, and fix "
        "it with --listen :PORT; behind NAT, forward it and give --advertise HOST:PORT."
    )
    return text + " Only an exact fit of `sites` needs no inbound port." * (listener >= 0)


def _blocked_link(roster: Roster, epoch: int, published: int | None) -> tuple[int, int]:
    beats = {COLLECTOR: roster[COLLECTOR]} | roster.active()
    for member, beat in beats.items():
        if beat.epoch != epoch:
            return COORDINATOR, member
    behind = min((beat.round for member, beat in beats.items() if member >= 0), default=0)
    awaited = [
        (sender, member)
        for member, beat in beats.items()
        if member >= 0 and (not beat.ready if published is None else beat.round == behind)
        for sender in filter(roster.knows, beat.waiting_for)
    ]
    if behind == published or not awaited:
        return next(filter(roster.knows, beats[COLLECTOR].waiting_for), COORDINATOR), COLLECTOR
    # An agent that waits for a service has not sent yet, so its neighbours' waits prove nothing.
    return min(awaited)
