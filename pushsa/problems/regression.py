"""kind = "regression": least squares, with a row of a table as each round's sample."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pushsa.inputs.schema import Regression
from pushsa.problems.chain import Chain
from pushsa.problems.models import RankOneModel
from pushsa.problems.problem import FiniteProblem, require_agents
from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming, listing
from pushsa_agent.learning.terms import RankOneTerms
from pushsa_agent.readers.arrays import NUMPY, read_matrix
from pushsa_agent.readers.files import without_keys
from pushsa_agent.readers.grids import read_grid
from pushsa_agent.readers.headers import MissingColumnError
from pushsa_agent.readers.numbers import is_number
from pushsa_agent.readers.tables import PARQUET, Dialect, NoRowsError, Table, read_table


class _NoCompleteRowError(InputError):
    pass


def regression_problem(spec: Regression, agents: int | None) -> FiniteProblem:
    for key in ("features", "targets"):
        if repeated := [name for name, count in Counter(getattr(spec, key)).items() if count > 1]:
            raise InputError(f"`problem.{key}` lists {listing(repeated)} twice. Keep one.")
    return _from_sites(spec) if spec.files else _from_shared_table(spec, agents)


def _from_shared_table(spec: Regression, agents: int | None) -> FiniteProblem:
    public = [] if spec.private or spec.targets is None else spec.targets
    rows, complete, note = _complete_rows(spec.file, spec, public)
    features, targets = np.hsplit(rows, [len(spec.features)])
    own_samples = spec.samples == "independent"
    offsets = targets.T if public else np.zeros((1, len(rows)))
    return FiniteProblem(
        names=_names(spec),
        agents=len(spec.targets) if spec.targets else require_agents(agents),
        agent_names=spec.targets,
        own_samples=own_samples,
        notes=[note],
        model=_model(spec, features, offsets, [len(rows)], own_samples),
        read_private=None if public else partial(_read_private, spec, complete),
    )


def _from_sites(spec: Regression) -> FiniteProblem:
    assert spec.files and spec.target
    sites, notes, empty = [], [], {}
    for place, file in enumerate(spec.files):
        try:
            rows, _, note = _complete_rows(file, spec, [spec.target])
            notes.append(note)
        except (NoRowsError, _NoCompleteRowError) as error:
            empty[place], rows = error, np.empty((0, len(spec.features) + 1))
        sites.append(rows)
        limits.require_at_most("rows", sum(map(len, sites)), limits.TRANSITIONS, "Use fewer rows.")
    if len(empty) == len(sites):
        raise empty[0]
    counts, pooled = [len(rows) for rows in sites], np.vstack(sites)
    stems = [file.name.partition(".")[0] for file in spec.files if isinstance(file, Path)]
    agent_names = stems if len(set(stems)) == len(sites) else None
    if empty:
        named = listing(agent_names[place] if agent_names else place for place in empty)
        notes.insert(0, f"Sites with no complete row count for nothing, and only relay: {named}.")
    return FiniteProblem(
        names=_names(spec),
        agents=len(sites),
        agent_names=agent_names,
        has_numbered_data=agent_names is None,
        own_samples=True,
        site_weights=np.array(counts) / len(pooled),
        notes=notes,
        model=_model(spec, pooled[:, :-1], pooled[None, :, -1], counts, own_samples=True),
    )


def _names(spec: Regression) -> list[str]:
    return ["intercept"] * spec.intercept + spec.features


def _complete_rows(
    source: object, spec: Regression, targets: list[str]
) -> tuple[Floats, NDArray[np.bool_], str]:
    """The rows that lack no value, their places, and a note that counts them."""
    names = [*spec.features, *targets]
    if not names:
        raise InputError("with private targets, name at least one of the shared `features`.")
    table = read_table(source, spec.dialect, names)
    values = table.numbers(names, spec.missing)
    gaps = np.isnan(values)
    complete = np.count_nonzero(gaps, axis=1) == 0
    if not complete.any():
        emptiest = names[gaps.sum(axis=0).argmax()]
        complaint = f"no row is complete; `{emptiest}` has the most gaps."
        raise _NoCompleteRowError(complaint, table.origin)
    _refuse_totals(table, values[: np.flatnonzero(complete)[-1] + 1])
    note = f"Used {complete.sum():,} of the {len(values):,} rows of {Path(table.origin).name}"
    left_out = f"; {(~complete).sum():,} lack a value" if gaps.any() else ""
    return values[complete], complete, f"{note}{left_out}."


def _refuse_totals(table: Table, values: Floats) -> None:
    """A spreadsheet's last row may be its sums, and would outweigh all the data."""
    sums = np.nansum(values[:-1], axis=0)
    is_outlier = (abs(sums) > 2 * np.nan_to_num(abs(values[:-1])).max(axis=0, initial=0)).any()
    if is_outlier and np.allclose(values[-1], sums, rtol=1e-4, atol=1e-9):
        raise table.complain(len(values) - 1, "it holds the totals of the rows above. Delete it.")


def _model(
    spec: Regression, features: Floats, targets: Floats, counts: list[int], own_samples: bool
) -> RankOneModel:
    """`counts` gives the rows of each site."""
    limits.require_at_most("rows", len(features), limits.TRANSITIONS, "Use fewer rows.")
    if spec.intercept:
        features = np.column_stack([np.ones(len(features)), features])
    if 0 in counts:  # a chain needs a sample, and a row of zeros has no drift
        places = np.cumsum(counts)[np.equal(counts, 0)]
        features, targets = np.insert(features, places, 0, 0), np.insert(targets, places, 0, 1)
        counts = [count or 1 for count in counts]
    rows = np.arange(len(features))
    site = np.repeat(np.arange(len(counts)), counts)
    lengths, firsts = np.array(counts)[site], np.cumsum([0, *counts[:-1]])
    owner = site if len(counts) > 1 else None
    if spec.order == "random":
        emission = sparse.csr_array((1 / lengths, (site, rows)))
        chain = Chain(emission, site, np.arange(len(counts)), owner)
    else:
        following = firsts[site] + (rows - firsts[site] + 1) % lengths
        chain = Chain(sparse.eye_array(len(rows), format="csr"), following, firsts, owner)
    features, targets, zeros = *map(np.ascontiguousarray, (features, targets)), np.zeros(len(rows))
    terms = RankOneTerms(features, features, rows, rows, zeros, zeros, targets)
    return RankOneModel(chain, terms, own_samples)


def _read_private(spec: Regression, used: NDArray[np.bool_], file: Path, agent: str) -> Floats:
    table = None
    if file.suffix.lower() in NUMPY:
        values = read_matrix(file, "targets").squeeze()
    else:
        with without_keys():
            table = _private_column(spec, file, agent, len(used))
            values = table.numbers(list(table.columns), spec.missing)[:, 0]
    with blaming(file):
        if values.shape != used.shape:
            raise InputError(
                f"it has {len(values):,} rows of values, and the shared table has {len(used):,}. "
                "Give one value for each shared row, in the same order, with no empty line."
            )
    if table and (gaps := np.isnan(values) & used).any():
        cure = "Rows must line up with the shared ones: fill it, or drop the row at every site."
        raise table.complain(int(gaps.argmax()), f"the value is missing. {cure}")
    return values[used]


def _private_column(spec: Regression, file: Path, agent: str, rows: int) -> Table:
    """The column that `target` or the agent's name picks, or else the only one."""
    dialect = Dialect(encoding=spec.encoding)
    try:
        return read_table(file, dialect, [spec.target or agent])
    except MissingColumnError as error:
        if file.suffix.lower() in PARQUET or not any(map(is_number, error.header)):
            names = [name for name in error.header if name != "#"]
            if spec.target or len(names) != 1:
                raise
            return read_table(file, dialect, names)
        table = read_grid(file, (rows, None), encoding=spec.encoding).table
        if len(table.columns) > 1:
            name = spec.target or agent
            complaint = f"it is unclear which column holds the values. Write `{name}` above it."
            raise InputError(complaint, file) from None
        return table
