"""A whole cluster's production logic on a fake network, clock and disk, all driven by one seed."""

import heapq
import itertools
import random
from collections import Counter, defaultdict
from copy import copy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from nacl.bindings import crypto_scalarmult_base
from zmq.utils import z85

import pushsa
from pushsa.planning.cluster import ClusterPlan
from pushsa.planning.masked import masked
from pushsa_agent.privacy.masks import Masks
from pushsa_agent.protocol import wire
from pushsa_agent.protocol.fitting_agent import FitJob
from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.members import COORDINATOR
from pushsa_agent.protocol.messages import Heartbeat, Identity, KeepAlive, Overview
from pushsa_agent.protocol.ports import PeerChannel
from pushsa_coordinator.services.interfaces import BEGINNING, Epoch
from tests.support.experiments import linear, plan, simulated, weight_in_system

ROUNDS = 40
STUCK_AFTER_S = 600
SECRETS = [bytes([agent + 1]) * 32 for agent in range(5)]
PUBLIC_KEYS = [z85.encode(crypto_scalarmult_base(secret)).decode() for secret in SECRETS]
VARIANTS = [
    {"network": {"kind": "ring"}},
    {"network": {"kind": "random", "probability": 0.4}, "algorithm": {"name": "consensus"}},
    {"network": {"kind": "exponential", "every": 2}, "replicas": 2, "samples": "independent"},
    {"network": {"kind": "line"}, "links": "lossy", "faults": {"loss": 0.2, "delay": 2}},
    {"network": {"kind": "random", "probability": 0.4}, "tuned": {"stop": {"samples": 150}}},
    {
        "network": {"kind": "ring"},
        "tuned": {"stop": {"half_width": 0.5}, "tuning": "online", "batch": 40},
    },
    {"network": {"kind": "ring"}, "tuned": {}, "family": "binomial"},  # an exact fit
    {"network": {"kind": "ring"}, "tuned": {"stop": {"samples": 60}}, "masked": True},
    {"network": {"kind": "ring"}, "tuned": {}, "family": "binomial", "masked": True},
]


class CrashError(BaseException):
    """The process dies in the middle of what it was doing."""


class Disk:
    """A store whose unsynced records may be lost, and whose user may die at any write."""

    def __init__(self, world):
        self.world = world
        self.records, self.checkpoint, self.durable_records = [], BEGINNING, 0
        self.epoch, self.status, self.checkpoints = 0, "running", []

    def is_finished(self):
        return self.status == "finished"

    def membership(self):
        return self.checkpoint.membership

    def open_epoch(self, members):
        del self.records[self.durable_records :]
        self.world.maybe_crash()
        self.epoch += 1
        self.world.maybe_crash()
        return Epoch(self.epoch, self.checkpoint, {})

    def record(self, progress, reading, group):
        self.records.append((progress.round, reading))
        self.world.maybe_crash()

    def save(self, checkpoint):
        self.world.maybe_crash()
        self.checkpoint, self.durable_records = checkpoint, len(self.records)
        self.checkpoints.append(checkpoint)
        self.world.maybe_crash()

    def answer(self):
        return self.checkpoint.answer

    def show(self, overview):
        pass

    def close(self, outcome):
        self.world.maybe_crash()
        self.status = outcome.status


class WatchedMasks(Masks):
    """Notes every fresh mask that an agent draws, in any of its processes."""

    def __init__(self, world, agent):
        super().__init__(agent, SECRETS[agent], lambda: PUBLIC_KEYS, "run")
        self.world = world

    def _streams(self, secrets, use, size):
        for sign, stream in super()._streams(secrets, use, size):
            self.world.masks[self._agent, stream[:16]] += secrets is self._fresh
            yield sign, stream


class Process(PeerChannel):
    """One incarnation of a member, and its side of the fake network."""

    def __init__(self, world, member, restarts):
        self.world, self.member = world, member
        self.name = f"{member}/{next(world.serial)}"
        self.reset("")
        self.paused_until, self.wake_at, self.lost_s = 0.0, None, 0.0
        identity = Identity(member, self.name, restarts, "host", 0, f"{self.name}:1", "", "")
        identity, cluster = identity._replace(is_live=world.is_live), world.jobs.cluster
        context = Context(
            identity,
            cluster.agent_names,
            cluster.timing,
            self,
            self.clock,
            cluster.has_oracle,
            cluster.is_masked,
        )
        jobs = replace(world.jobs, tuner=copy(world.jobs.tuner))  # a new process has a new one
        if cluster.is_masked and member >= 0:
            masks = WatchedMasks(world, member)
            is_fit = isinstance(jobs.agent, FitJob)
            jobs = replace(
                jobs,
                agent=jobs.agent._replace(masks=masks)
                if is_fit
                else replace(jobs.agent, masks=masks),
            )
        self.role = world.role(jobs, member, context)

    def clock(self):
        return self.world.now - self.lost_s

    def send(self, members, message):
        for member in filter(self.outlets.__contains__, members):
            self.world.transmit(self, member, self.outlets[member], message)

    def reply(self, incarnation, message):
        self.world.transmit(self, int(incarnation.partition("/")[0]), incarnation, message)

    def publish(self, topic, message):
        for other in self.world.alive.values():
            publisher, wanted, since = other.topics.get(self.member, (None, None, 0))
            if publisher in ("", self.name) and wanted == topic and since <= self.world.now:
                self.world.transmit(self, other.member, other.subscriber, message)

    def connect(self, member, address):
        self.outlets[member] = address.partition(":")[0]

    def subscribe(self, member, address, topic):
        joined_at = self.world.now + self.world.rng.uniform(0, 0.05)  # PUB's slow joiner
        self.topics[member] = address.partition(":")[0], topic, joined_at

    def reset(self, epoch_id):
        self.subscriber = object()  # what is on its way to a closed socket never arrives
        self.outlets, self.topics = {COORDINATOR: None}, {}


@dataclass
class Verdict:
    fault: str
    counts: Counter


@cache
def prepared(variant):
    keys = dict(VARIANTS[variant])
    samples = keys.pop("samples", "shared")
    step = {"size": 0.1, "gain": "newton", "estimator": "average"}
    cluster = {"checkpoint_rounds": 7, "block_rounds": 4, "liveness_s": 2.5, "deadline_s": 0.05}
    length, family = keys.pop("tuned", {"rounds": ROUNDS, "step": step}), keys.pop("family", None)
    is_masked = keys.pop("masked", False)
    experiment = linear(3, cluster=cluster, record={"every": 3}, **keys)
    experiment["problem"]["samples"] = samples
    del experiment["rounds"]
    experiment |= length
    if family:
        rng = np.random.default_rng(0)
        sites = [
            pd.DataFrame({"x": rng.normal(size=n), "y": rng.random(n) < 0.4}) for n in (9, 20, 35)
        ]
        experiment["problem"] = pushsa.regression(sites, ["x"], "y", family=family)
    planned = plan(experiment, skip_checks=True)
    return ClusterPlan(masked(planned) if is_masked else planned), simulated(experiment, "lockstep")


class World:
    is_live = False

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        cluster_plan, self.expected = self.prepare(seed)
        self.disk, self.masks, self.last_thetas = Disk(self), Counter(), []
        self.jobs = cluster_plan.jobs(self.disk)
        timing = self.jobs.cluster.timing._replace(join_timeout_s=120)
        self.jobs = replace(self.jobs, cluster=replace(self.jobs.cluster, timing=timing))
        self.now, self.events, self.serial = 0.0, [], itertools.count()
        self.alive, self.restarts, self.outcomes, self.counts = {}, Counter(), [], Counter()
        self.arrives_at, self.broken_until = defaultdict(float), defaultdict(float)
        self.latency_s = rng.choice([0.001, 0.01, 0.04])
        self.reorders, self.has_launcher = rng.random() < 0.5, rng.random() < 0.7
        self.disk_crashes = rng.choice([0, 0, 1, 2])
        # Faults are placed by the count of messages, so they strike recoveries as often as rounds.
        self.exposure = 0
        self.troubles = sorted(rng.randrange(700) for _ in range(rng.randint(1, 6)))
        for member in self.jobs.cluster.members:
            self.at(self.start_delay_s(member), self.start, member)

    def prepare(self, seed):
        return prepared(seed % len(VARIANTS))

    def role(self, jobs, member, context):
        return jobs.role(member)(context)

    def invites_trouble(self, message):
        return True

    def start_delay_s(self, member):
        return self.rng.choice([0, 0, self.rng.uniform(0, 6)])

    def restart_delay_s(self, member):
        return self.rng.choice([0.01, self.rng.uniform(0, 4)])

    def at(self, delay_s, action, *arguments):
        heapq.heappush(self.events, (self.now + delay_s, next(self.serial), action, arguments))

    def start(self, member):
        self.alive[member] = Process(self, member, self.restarts[member] * self.has_launcher)
        self.wake(self.alive[member], None)

    def kill(self, process):
        self.counts["crashes"] += 1
        del self.alive[process.member]
        self.restarts[process.member] += 1
        self.at(self.restart_delay_s(process.member), self.start, process.member)

    def maybe_crash(self):
        if self.disk_crashes and self.rng.random() < 0.03:
            self.disk_crashes -= 1
            raise CrashError

    def trouble(self, sender, receiver):
        kind = self.rng.choice(["crash", "crash", "reset", "reset", "stall", "blackout"])
        victim = self.rng.choice(list(self.alive.values()))
        if kind == "reset":
            self.broken_until[sender, receiver] = self.now + self.rng.uniform(1e-6, 0.3)
            self.counts["resets"] += 1
        elif kind == "stall" and victim.paused_until <= self.now:
            victim.paused_until = self.now + (pause_s := self.rng.uniform(0.1, 8))
            self.at(pause_s, self.unpause, victim, pause_s)
            self.counts["stalls"] += 1
        else:
            for process in list(self.alive.values()) if kind == "blackout" else [victim]:
                self.at(0, self.strike, process)

    def unpause(self, process, pause_s):
        process.lost_s += max(0, pause_s - 1)  # as AwakeClock does

    def strike(self, process):
        if self.alive.get(process.member) is process:
            self.kill(process)

    def transmit(self, sender, member, name, message):
        link = sender.member, member
        self.counts["messages"] += 1
        self.exposure += self.invites_trouble(message)
        while self.troubles and self.troubles[0] < self.exposure:
            self.troubles.pop(0)
            self.trouble(*link)
        if self.now < self.broken_until[link]:
            return
        due = self.now + self.rng.expovariate(1 / self.latency_s)
        if self.reorders and self.rng.random() < 0.003:
            due += self.rng.uniform(0, 3)  # long enough to land in a later epoch
        if not self.reorders:
            due = self.arrives_at[link] = max(due, self.arrives_at[link])
        if not isinstance(
            message, Heartbeat | KeepAlive | Overview
        ):  # most, and they hold no array
            message = wire.decode(wire.encode(message))
        self.at(due - self.now, self.deliver, sender.member, member, name, message)

    def deliver(self, sender, member, name, message):
        process = self.alive.get(member)
        if process and name in (None, process.name, process.subscriber):
            if process.paused_until > self.now:
                self.at(
                    process.paused_until - self.now + 1e-9,
                    self.deliver,
                    sender,
                    member,
                    name,
                    message,
                )
            else:
                self.turn(process, (sender, message))

    def wake(self, process, due):
        if self.alive.get(process.member) is process and due == process.wake_at:
            process.wake_at = None
            if process.paused_until > self.now:
                self.at(process.paused_until - self.now + 1e-9, self.wake, process, None)
            else:
                self.turn(process)

    def turn(self, process, received=None):
        role, delay = process.role, 0.0
        try:
            if received:
                role.receive(*received)
            while role.outcome is None and (delay := role.advance()) <= 0:
                pass
        except CrashError:
            self.kill(process)
            return
        if role.outcome:
            self.outcomes.append((process.member, role.outcome, self.disk.is_finished()))
            if (
                process.member >= 0
                and role.epoch == self.disk.epoch
                and role.round == self.disk.checkpoint.round
            ):
                self.last_thetas += [] if (theta := role.theta()) is None else [theta]
            del self.alive[process.member]
        elif process.wake_at is None or self.now + delay + 1e-6 < process.wake_at:
            process.wake_at = self.now + delay + 1e-6
            self.at(delay + 1e-6, self.wake, process, process.wake_at)

    def run(self):
        while self.events and self.events[0][0] < STUCK_AFTER_S:
            self.now, _, action, arguments = heapq.heappop(self.events)
            action(*arguments)
        self.counts["recoveries"] = self.disk.epoch - 1
        return Verdict(self.judge(), self.counts)

    def judge(self):
        if self.alive:
            return f"stuck: {sorted(self.alive)} still run"
        # One that comes back after the others have finished and left can only time out.
        if early := [each for each in self.outcomes if not each[2]]:
            return f"gave up: {early[0]}"
        return self.judge_answer()

    def judge_answer(self):
        found, expected = self.disk.checkpoint.answer, self.expected.checkpoint.answer
        if self.jobs.cluster.is_masked:
            if max(self.masks.values()) > 1:
                return "wrong: a fresh mask was used twice"
            is_right = np.allclose(found.estimate, expected.estimate, 0, 1e-9)
            is_mixed = all(np.allclose(each, found.estimate, 0, 0.05) for each in self.last_thetas)
            return "" if is_right and is_mixed else "wrong: the masks did not cancel"
        if expected and not all(map(np.array_equal, found, expected)):
            return "wrong: the answer differs"
        if [round for round, _ in self.disk.records] != list(self.expected.readings):
            return "wrong: a record is missing or repeated"
        if self.jobs.cluster.lossy:
            worst = max(abs(weight_in_system(each) - 3) for each in self.disk.checkpoints)
            return "" if worst < 1e-12 else f"wrong: weight is off by {worst}"
        for round, reading in self.disk.records:
            if not all(map(np.array_equal, reading, self.expected.readings[round])):
                return f"wrong: round {round} differs"
        return ""


def faulty_seeds(seeds, counts=None, world=World):
    for seed in seeds:
        verdict = world(seed).run()
        if counts is not None:
            counts.update(verdict.counts)
        if verdict.fault:
            yield seed, verdict.fault
