"""Sites that each have rows of their own: in `files` that the planner reads, or at the `sites`.

A deployment sends a file's rows to its site alone. The public part has a *receipt* in their place:
a small file that says how many there are.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy

from pushsa.problems.chain import Chain
from pushsa.problems.models import RankOneModel
from pushsa.problems.problem import ChainProblem, FiniteProblem, Problem
from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, listing
from pushsa_agent.learning.private import OwnRows, OwnTable, rows_digest
from pushsa_agent.learning.tables import RankOneTerms
from pushsa_agent.readers.files import read_text
from pushsa_agent.readers.regression import Columns, read_complete_rows
from pushsa_coordinator.services.interfaces import Source

RECEIPT_SUFFIX = ".receipt"
_ELSEWHERE = (
    "each site's rows are at that site, and this copy of the experiment only counts them. Use the "
    "experiment that was deployed, or name the sites' tables in `problem.files`."
)
_AT_SITES = (
    "each of the `sites` reads its own data, so this runs only as a deployment: use `pushsa "
    "deploy`, and give each agent --data."
)


@dataclass(frozen=True, kw_only=True)
class SitesElsewhere(ChainProblem):
    """`files`, as the hosts of a deployment know them."""


@dataclass(frozen=True, kw_only=True)
class _AtSites(Problem):
    def source(self, seed: int, replicas: int) -> Source:
        raise InputError(_AT_SITES)


def at_sites(
    sites: list[str],
    names: list[str],
    reader: OwnTable,
    data: Literal["rows", "log"],
    **fields: Any,
) -> Problem:
    return _AtSites(
        names=names,
        agents=len(sites),
        agent_names=sites,
        own_samples=True,
        terms=RankOneTerms.of_rows(np.empty((0, len(names))), np.empty((1, 0)), None),
        private=reader,
        data=data,
        at_sites=True,
        has_private_matrix=len(sites) > 1,
        missing_part=_AT_SITES,
        **fields,
    )


def rows_problem(terms: RankOneTerms, chain: Chain, own_samples: bool, **fields: Any) -> Problem:
    """Only least squares has a table of A(x), which the planner can analyse."""
    if terms.family == "gaussian":
        return FiniteProblem.of(RankOneModel(chain, terms, own_samples), data="rows", **fields)
    return ChainProblem.of_terms(terms, chain, own_samples, data="rows", is_linear=False, **fields)


def files_problem(files: list[Any], reader: OwnRows, names: list[str], is_random: bool) -> Problem:
    paths = [file for file in files if isinstance(file, Path)]
    stems = [path.name.partition(".")[0] for path in paths]
    agent_names = stems if len(set(stems)) == len(files) else None
    fields: dict[str, Any] = {"names": names, "agents": len(files), "agent_names": agent_names}
    fields |= {"has_numbered_data": agent_names is None, "is_in_order": not is_random}
    is_elsewhere = sum(path.suffix == RECEIPT_SUFFIX for path in paths) == len(files)
    sites, notes = ([], []) if is_elsewhere else _read_sites(files, reader.columns, agent_names)
    counts = np.array(list(map(_counted_rows, paths) if is_elsewhere else map(len, sites)))
    lengths = np.maximum(counts, 1).tolist()
    chain, bounds = row_chain(lengths, is_random), np.cumsum([0, *lengths])
    fields["site_weights"] = counts / counts.sum()
    if is_elsewhere:
        return SitesElsewhere(
            own_samples=True,
            terms=reader.terms(np.empty((0, len(reader.columns.names))))._replace(bounds=bounds),
            private=reader,
            chain=chain,
            data="rows",
            is_linear=reader.family == "gaussian",
            has_private_matrix=len(files) > 1,
            missing_part=_ELSEWHERE,
            **fields,
        )
    parts = [reader.terms(rows).or_one_of_zeros() for rows in sites]
    features, targets = (
        np.vstack([p.features for p in parts]),
        np.hstack([p.offsets for p in parts]),
    )
    terms = RankOneTerms.of_rows(features, targets, bounds, reader.family)
    site_rows = [rows.tobytes() for rows in sites]
    return rows_problem(terms, chain, True, notes=notes, site_rows=site_rows, **fields)


def write_receipts(problem: Problem, width: int, folder: Path) -> list[Path]:
    """Their one digest is of all sites' rows, so that no site's own can be guessed from it."""
    digest = rows_digest("".join(map(rows_digest, problem.site_rows)).encode())
    receipts = []
    for site, rows in enumerate(problem.site_rows):
        stem = problem.agent_names[site] if problem.agent_names else "rows"
        receipts.append(path := folder / f"problem.files.{site}" / f"{stem}{RECEIPT_SUFFIX}")
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"rows": len(rows) // (8 * width), "all_sites": digest}))
    return receipts


def _read_sites(
    files: list[Any], columns: Columns, names: list[str] | None
) -> tuple[list[Floats], list[str]]:
    sites, notes = [], []
    for file in files:
        rows, _, note = read_complete_rows(file, columns, may_be_empty=True)
        sites.append(rows)
        notes += [note] if note else []
        limits.require_at_most("rows", sum(map(len, sites)), limits.TRANSITIONS, "Use fewer rows.")
    if not any(map(len, sites)):
        read_complete_rows(files[0], columns)  # which says what it lacks
    named = zip(names or range(len(sites)), sites, strict=True)
    if empty := [name for name, rows in named if not len(rows)]:
        note = f"Sites with no complete row count for nothing, and only relay: {listing(empty)}."
        notes.insert(0, note)
    return sites, notes


def _counted_rows(receipt: Path) -> int:
    try:
        return int(json.loads(read_text(receipt))["rows"])
    except (json.JSONDecodeError, LookupError, TypeError):
        raise InputError("this is not a receipt from `pushsa deploy`.", receipt) from None


def row_chain(counts: list[int], is_random: bool) -> Chain:
    """Each site draws from its own rows, which are numbered one site after another."""
    rows, site = np.arange(sum(counts)), np.repeat(np.arange(len(counts)), counts)
    lengths, firsts = np.array(counts)[site], np.cumsum([0, *counts[:-1]])
    owner = site if len(counts) > 1 else None
    if is_random:
        return Chain(
            scipy.sparse.csr_array((1 / lengths, (site, rows))), site, np.arange(len(counts)), owner
        )
    following = firsts[site] + (rows - firsts[site] + 1) % lengths
    return Chain(scipy.sparse.eye_array(len(rows), format="csr"), following, firsts, owner)
