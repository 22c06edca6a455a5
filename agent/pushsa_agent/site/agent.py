"""A deployed agent: the public program, completed with what its site alone has."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from pushsa_agent.errors import InputError, blaming
from pushsa_agent.learning.passes import Rows
from pushsa_agent.learning.stream import MISSING_CODE, Reward, StreamTerms
from pushsa_agent.program import Program
from pushsa_agent.protocol.agent import AgentJob
from pushsa_agent.protocol.fitting_agent import FitJob
from pushsa_agent.protocol.member import Context
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.protocol.reporter import Reporter
from pushsa_agent.site.node import Node
from pushsa_agent.site.own_data import with_own_data
from pushsa_agent.site.program_file import Briefing, read_briefing
from pushsa_agent.site.result import Result, SiteResult
from pushsa_agent.users_code import Code, name_of

Planner = Callable[[Node], Briefing]


def serve_agent(
    node: Node,
    reward: Reward | None = None,
    replan: Planner | None = None,
    *,
    follow: bool = False,
    out: Path | None = None,
) -> tuple[Outcome, Result]:
    """`replan` stands in for a stored program that no longer fits the public folder."""
    cluster, program = _briefing(node, replan)
    name, program = cluster.agent_names[node.config.member], program.only(node.config.member)
    with blaming(node.file):
        program, node, rows = with_own_data(_with_reward(program, reward), node, name, follow, out)
        job: AgentJob | FitJob = program.job() if not program.fit else program.fit_job()
        if program.fit and rows:
            job = FitJob(lambda _: rows)
    result = SiteResult(out, program, partial(_facts, rows))

    def new_role(context: Context) -> Reporter:
        result.agent = job.role(context)
        return result.agent

    outcome = node.serve(cluster, new_role, result.update)
    return outcome, result.write(outcome.stored_status)


def _facts(rows: Rows | None) -> Result:
    if rows is None:
        return {}
    counts = rows.counts()
    dominant = getattr(rows, "dominant", [])
    return {"rows": int(counts["rows"]), "gaps": int(counts["gaps"]), "dominant_lines": dominant}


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
