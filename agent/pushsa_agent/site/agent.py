"""A deployed agent: the public program, completed with what its site alone has."""

import hmac
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.private import OwnRows
from pushsa_agent.learning.stream import MISSING_CODE, Reward, StreamTerms
from pushsa_agent.learning.tables import Tables
from pushsa_agent.program import Program
from pushsa_agent.protocol.agent import Agent
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.site.node import Node
from pushsa_agent.site.program_file import Briefing, read_briefing
from pushsa_agent.users_code import Code, name_of

Planner = Callable[[Node], Briefing]


def serve_agent(node: Node, reward: Reward | None = None, replan: Planner | None = None) -> Outcome:
    """`replan` stands in for a stored program that no longer fits the public folder."""
    cluster, program = _briefing(node, replan)
    program = program.only(member := node.config.member)
    with blaming(node.file):
        program = _with_reward(program, reward)
        if program.private:
            program, node = _with_own_data(program, node, cluster.agent_names[member])
        elif node.data:
            raise InputError(
                "--data would go unused, as the experiment holds every agent's targets or rewards. "
                "To keep them private, deploy one that leaves them out."
            )
        job = program.job()
    return node.serve(cluster, partial(Agent, job=job))


def _briefing(node: Node, replan: Planner | None) -> Briefing:
    changed = node.manifest.changed_file(node.public)
    if node.manifest.files and not changed:
        with blaming(node.public):
            return read_briefing(node.public)
    if replan:
        return replan(node)
    cause = f"{changed} is missing or changed" if changed else "another version of pushsa wrote it"
    raise InputError(
        f"{cause}, and pushsa-agent cannot plan a run. Copy the folder again, unchanged, or "
        "deploy again with the version that the sites have.",
        node.public,
    )


def _with_reward(program: Program, reward: Reward | None) -> Program:
    if not isinstance(terms := program.terms, StreamTerms):
        if reward:
            raise InputError('`reward` is for an experiment with problem.kind = "stream".')
        return program
    if not (code := Code("reward", name_of(reward), reward) if reward else terms.reward):
        raise InputError(MISSING_CODE)
    return program._replace(terms=terms._replace(reward=code))


def _with_own_data(program: Program, node: Node, name: str) -> tuple[Program, Node]:
    private, terms, process = program.private, program.terms, node.process
    assert private and isinstance(terms, Tables)
    if isinstance(private, OwnRows):  # its digest tells if they are the rows that were deployed
        private = private._replace(digest=process.rows_digest)
        if process.rows and not node.data:
            return program._replace(terms=private.complete_from_text(terms, process.rows)), node
        return program._replace(terms=private.complete(terms, _data_file(node), name)), node
    terms = private.complete(terms, _data_file(node), name)
    config = replace(node.config, data_digest=_keyed_digest(node, terms.offsets.tobytes()))
    return program._replace(terms=terms), replace(node, config=config)


def _data_file(node: Node) -> Path:
    if node.data is None:
        raise InputError("this agent's rows or rewards are private. Name their file in --data.")
    if not node.data.is_file():
        raise InputError("there is no such file on this host. Check --data.", node.data)
    return node.data


def _keyed_digest(node: Node, values: bytes) -> str:
    """Shows a change of the values. It is keyed, so that no other process can test a guess."""
    keys = node.config.keys
    mac = hmac.digest(keys.secret.encode(), b"pushsa private data" + values, "sha256")
    return f"{keys.public[node.config.member]} {mac.hex()}"
