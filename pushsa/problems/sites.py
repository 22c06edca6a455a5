"""A regression whose sites each have rows of their own.

A deployment sends a site's rows to that site alone. Its public part has a *receipt* in their place:
a small file that says how many there are.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from pushsa.problems.chain import Chain
from pushsa.problems.models import RankOneModel
from pushsa.problems.problem import FiniteProblem, Problem
from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, listing
from pushsa_agent.learning.private import OwnRows, design, rows_digest
from pushsa_agent.learning.tables import RankOneTerms
from pushsa_agent.readers.files import read_text
from pushsa_agent.readers.regression import Columns, read_complete_rows
from pushsa_coordinator.services.interfaces import Source

RECEIPT_SUFFIX = ".receipt"
_ELSEWHERE = (
    "each site's rows are at that site, and this copy of the experiment only counts them. Use the "
    "experiment that was deployed, or name the sites' tables in `problem.files`."
)


@dataclass(frozen=True, kw_only=True)
class SitesElsewhere(Problem):
    """As the hosts of a deployment know it."""

    chain: Chain

    def source(self, seed: int, replicas: int) -> Source:
        return self.chain.walk(seed, replicas, self.agents)

    @property
    def has_private_matrix(self) -> bool:
        return self.agents > 1


@dataclass(frozen=True, kw_only=True)
class PooledSites(FiniteProblem):
    rows: list[bytes]  # of each site, as doubles: its features, and then its target

    def write_receipts(self, width: int, folder: Path) -> list[Path]:
        """Their one digest is of all sites' rows, so that no site's own can be guessed from it."""
        digest = rows_digest("".join(map(rows_digest, self.rows)).encode())
        receipts = []
        for site, rows in enumerate(self.rows):
            stem = self.agent_names[site] if self.agent_names else "rows"
            receipts.append(path := folder / f"problem.files.{site}" / f"{stem}{RECEIPT_SUFFIX}")
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps({"rows": len(rows) // (8 * width), "all_sites": digest}))
        return receipts


def sites_problem(
    files: list[Any], columns: Columns, names: list[str], intercept: bool, is_random: bool
) -> Problem:
    paths = [file for file in files if isinstance(file, Path)]
    stems = [path.name.partition(".")[0] for path in paths]
    agent_names = stems if len(set(stems)) == len(files) else None
    fields: dict[str, Any] = {"names": names, "agents": len(files), "agent_names": agent_names}
    fields["has_numbered_data"] = agent_names is None
    if sum(path.suffix == RECEIPT_SUFFIX for path in paths) == len(files):
        counts = np.array([_counted_rows(path) for path in paths])
        lengths = np.maximum(counts, 1).tolist()
        no_rows = np.empty((0, len(names))), np.empty((1, 0))
        return SitesElsewhere(
            own_samples=True,
            terms=RankOneTerms.of_rows(*no_rows, np.cumsum([0, *lengths])),
            private=OwnRows(columns, intercept),
            chain=row_chain(lengths, is_random),
            site_weights=counts / counts.sum(),
            missing_part=_ELSEWHERE,
            **fields,
        )
    sites, notes = _read_sites(files, columns, agent_names)
    features, targets = zip(*(design(rows, intercept) for rows in sites), strict=True)
    lengths, counts = list(map(len, features)), np.array(list(map(len, sites)))
    terms = RankOneTerms.of_rows(np.vstack(features), np.hstack(targets), np.cumsum([0, *lengths]))
    return PooledSites.of(
        RankOneModel(row_chain(lengths, is_random), terms, own_samples=True),
        site_weights=counts / counts.sum(),
        notes=notes,
        rows=[rows.tobytes() for rows in sites],
        **fields,
    )


def _read_sites(
    files: list[Any], columns: Columns, names: list[str] | None
) -> tuple[list[Floats], list[str]]:
    sites, notes = [], []
    for file in files:
        rows, _, note = read_complete_rows(file, columns, may_be_empty=True)
        sites.append(rows)
        notes += [note] if note else []
        limits.require_at_most("rows", sum(map(len, sites)), limits.TRANSITIONS, "Use fewer rows.")
    if not notes:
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
            sparse.csr_array((1 / lengths, (site, rows))), site, np.arange(len(counts)), owner
        )
    following = firsts[site] + (rows - firsts[site] + 1) % lengths
    return Chain(sparse.eye_array(len(rows), format="csr"), following, firsts, owner)
