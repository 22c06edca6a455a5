"""The compiled inner loop of Push-SA on lossy links: `Ledger` and `LossyExchange`, restated.

An arc has one parcel at a time, so of all copies on their way only the first to arrive matters.
Fates are random, so branches on them would be mispredicted. The code uses arithmetic instead.
"""

from typing import NamedTuple

import numpy as np

from pushsa.engines.kernels import WIDTH, Replica, Work, add_theta, one_replica, take_step
from pushsa.engines.lanes import LANES, load, multiply_add, spread, store
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.protocol.ledger import MIN_PUSH_WEIGHT, MIN_SPARE

# The columns of an arc's account. The last two are the rounds at which something is due.
SENT, TAKEN, IS_OPEN, TRIES, TARGET, PARCEL_DUE, RECEIPT_DUE = range(7)
COLUMNS, NEVER = 7, 2**62


class Links(NamedTuple):
    """Every arc that has occurred. The first three have a first axis of replicas, or are one's."""

    accounts: Integers  # (arc, COLUMNS)
    parcels: Floats  # flat, (arc, width)
    parcel_weights: Floats
    shares: Floats  # room to work in, by agent


class Exchanges(NamedTuple):
    """A block's arcs between agents. Those of a round lie from its start to its end."""

    first: int
    starts: Integers
    ends: Integers
    arc: Integers  # in Links
    source: Integers
    share: Floats
    has_delays: bool


def _keep(block: Exchanges, links: Links, own: Replica, width: int, offset: int) -> None:
    """Each agent keeps what its free arcs will not take, and notes the part that they get."""
    accounts, wanted = links.accounts, links.shares
    for agent in range(len(wanted)):
        wanted[agent] = 0.0
    for n in range(np.uintp(block.starts[offset]), np.uintp(block.ends[offset])):
        is_free = 1 - accounts[np.uintp(block.arc[n]), IS_OPEN]
        wanted[np.uintp(block.source[n])] += block.share[n] * is_free
    for agent in range(len(wanted)):
        spare = min(wanted[agent], 1 - MIN_PUSH_WEIGHT / own.spare_weight[agent])
        spare *= spare >= MIN_SPARE
        wanted[agent] = spare / max(wanted[agent], MIN_SPARE)
        own.weight[agent], kept = (1 - spare) * own.spare_weight[agent], spread(1 - spare)
        for place in range(agent * width, (agent + 1) * width, LANES):
            store(own.state, place, multiply_add(load(own.spare, place), kept, spread(0.0)))


def _send(account: Integers, may_open: bool, due: int) -> int:
    """Gives 1 if a new parcel goes, and 0 if the last one goes again, or none."""
    is_new: int = may_open * (1 - account[IS_OPEN])
    account[TRIES] += account[IS_OPEN]
    account[SENT] += is_new
    account[IS_OPEN] += is_new
    account[PARCEL_DUE] = min(account[PARCEL_DUE] | is_new * NEVER, due)
    account[RECEIPT_DUE] |= is_new * NEVER
    return is_new


def _settle(account: Integers, round: int, receipt_due: int) -> int:
    """Gives 1 if the parcel is taken in this round."""
    is_due = (account[PARCEL_DUE] - round - 1) >> 63  # all ones, or 0
    arrives: int = is_due & (account[SENT] - account[TAKEN])
    account[TAKEN] += arrives
    receipt_due |= (account[SENT] - account[TAKEN]) * NEVER
    account[RECEIPT_DUE] = min(account[RECEIPT_DUE], receipt_due)
    waits = (round - account[RECEIPT_DUE]) >> 63
    account[IS_OPEN] &= waits
    account[TRIES] &= waits
    return arrives


def _move(
    links: Links, own: Replica, width: int, arc: int, source: int, part: float, arrives: float
) -> None:
    """A `part` of the source's state, if any, replaces the parcel, which the target may take."""
    at, old, target = np.uintp(arc), 1 - np.ceil(part), links.accounts[np.uintp(arc), TARGET]
    weight = old * links.parcel_weights[at] + part * own.spare_weight[np.uintp(source)]
    links.parcel_weights[at] = weight
    own.weight[np.uintp(target)] += arrives * weight
    for lane in range(0, width, LANES):
        parcel = multiply_add(load(links.parcels, arc * width + lane), spread(old), spread(0.0))
        parcel = multiply_add(load(own.spare, source * width + lane), spread(part), parcel)
        store(links.parcels, arc * width + lane, parcel)
        place = target * width + lane
        store(own.state, place, multiply_add(parcel, spread(arrives), load(own.state, place)))


def _round(
    work: Work,
    block: Exchanges,
    links: Links,
    own: Replica,
    width: int,
    offset: int,
    delays: Integers,
) -> None:
    agents, round = len(own.weight), block.first + offset
    take_step(work, width, own, offset, 0, agents)
    _keep(block, links, own, width, offset)
    start = np.uintp(block.starts[offset])
    for n in range(start, np.uintp(block.ends[offset])):
        arc, source = block.arc[n], block.source[n]
        account, part = (
            links.accounts[np.uintp(arc)],
            block.share[n] * links.shares[np.uintp(source)],
        )
        parcel_due, receipt_due = round + delays[0, n - start], round + delays[1, n - start]
        part *= _send(account, part > 0, parcel_due)
        _move(links, own, width, arc, source, part, 1.0 * _settle(account, round, receipt_due))
    for other in range(len(links.accounts) * block.has_delays):  # earlier rounds' arcs may deliver
        if _settle(links.accounts[other], round, NEVER):
            _move(links, own, width, other, 0, 0.0, 1.0)
    add_theta(work, width, own, 0, agents)


def run_replicas(
    work: Work,
    all: Replica,
    block: Exchanges,
    all_links: Links,
    start: int,
    delays: Integers,
    first: int,
    end: int,
) -> None:
    """`delays` are of the rounds from `start`, as (round, parcel or receipt, place)."""
    for r in range(first, end):
        own = one_replica(all, r, first)
        links = Links(
            all_links.accounts[r],
            all_links.parcels[r],
            all_links.parcel_weights[r],
            all_links.shares[r],
        )
        for n in range(len(delays)):
            _round(work, block, links, own, WIDTH or work.tables.width, start + n, delays[n])
