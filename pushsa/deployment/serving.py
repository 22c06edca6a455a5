"""The coordinator, the oracle and the agents of a deployment, also inside a user's own program."""

import hmac
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from pushsa.deployment.node import FilePath, Node, raise_unless_finished
from pushsa.planning.cluster import ClusterPlan
from pushsa.problems.callbacks import StreamProblem
from pushsa.problems.problem import FiniteProblem
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.stream import Reward, Transition
from pushsa_agent.protocol.agent import Agent
from pushsa_agent.protocol.messages import Outcome
from pushsa_coordinator.services.coordinator import Coordinator
from pushsa_coordinator.services.oracle import Oracle


def run_agent(
    file: FilePath,
    reward: Reward | None = None,
    data: FilePath | None = None,
    *,
    coordinator: str | None = None,
    listen: str | None = None,
    advertise: str | None = None,
) -> None:
    """Be the agent that `file`, from `pushsa deploy`, describes, until the run ends.

    For a stream, `reward(agent, transition)` gives this agent's private reward; for a problem with
    private targets or rewards, the file `data` does. Raises as `pushsa.run` does.
    """
    addresses = {"coordinator": coordinator, "listen": listen, "advertise": advertise}
    raise_unless_finished(serve_agent(Node.read(file, "agent", data, **addresses), reward))


def run_oracle(
    file: FilePath,
    samples: Iterable[Transition] | None = None,
    *,
    coordinator: str | None = None,
    listen: str | None = None,
    advertise: str | None = None,
) -> None:
    """Be the oracle that `file`, from `pushsa deploy`, describes, until the run ends.

    For a stream, `samples` yields a Transition for each round. Raises as `pushsa.run` does.
    """
    addresses = {"coordinator": coordinator, "listen": listen, "advertise": advertise}
    raise_unless_finished(serve_oracle(Node.read(file, "oracle", None, **addresses), samples))


def serve_coordinator(node: Node) -> Outcome:
    return node.serve(partial(Coordinator, job=ClusterPlan(node.public.plan).coordinator_job()))


def serve_oracle(node: Node, samples: Iterable[Transition] | None = None) -> Outcome:
    plan = node.public.plan
    with blaming(node.file):
        if samples is not None:
            plan.setting.problem = replace(_stream(node, "samples"), transitions=lambda: samples)
        job = ClusterPlan(plan).oracle_job()
    return node.serve(partial(Oracle, job=job))


def serve_agent(node: Node, reward: Reward | None = None) -> Outcome:
    plan = node.public.plan
    with blaming(node.file):
        if reward is not None:
            plan.setting.problem = replace(_stream(node, "reward"), reward=reward)
        if plan.setting.is_private:
            plan.setting.problem = problem = _with_private_data(node)
            node = replace(node, seat=replace(node.seat, data_digest=_digest(node, problem)))
        elif node.data:
            raise InputError(
                "--data would go unused, as the experiment holds every agent's targets or rewards. "
                "To keep them private, deploy one that leaves them out."
            )
        job = plan.agent_job()
    return node.serve(partial(Agent, job=job))


def _stream(node: Node, argument: str) -> StreamProblem:
    problem = node.public.plan.setting.problem
    if not isinstance(problem, StreamProblem):
        raise InputError(f'`{argument}` is for an experiment with problem.kind = "stream".')
    return problem


def _with_private_data(node: Node) -> FiniteProblem:
    setting = node.public.plan.setting
    assert isinstance(setting.problem, FiniteProblem)
    if node.data is None:
        raise InputError("this agent's targets or rewards are private. Name their file in --data.")
    if not node.data.is_file():
        raise InputError("there is no such file on this host. Check --data.", node.data)
    return setting.problem.with_private(node.data, setting.network.names[node.seat.member])


def _digest(node: Node, problem: FiniteProblem) -> str:
    """Shows a change of the values. It is keyed, so that no other process can test a guess."""
    keys, values = node.seat.keys, problem.model.terms.offsets.tobytes()
    mac = hmac.digest(keys.secret.encode(), b"pushsa private data" + values, "sha256")
    return f"{keys.public[node.seat.member]} {mac.hex()}"
