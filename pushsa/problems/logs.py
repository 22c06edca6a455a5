"""TD(λ) from logged transitions: one log that all agents share, or one at each site."""

from typing import TYPE_CHECKING

from pushsa.problems.problem import ChainProblem, Problem, numbered, require_agents
from pushsa.problems.sites import at_sites, row_chain
from pushsa_agent.errors import InputError
from pushsa_agent.learning.logs import OPTIONAL, OwnLog, ranges
from pushsa_agent.readers.arrays import origin_of
from pushsa_agent.readers.regression import Columns

if TYPE_CHECKING:
    from pushsa.problems.td import TDKeys


def log_problem(spec: "TDKeys", agents: int | None) -> Problem:
    names = spec.features if isinstance(spec.features, list) else []
    optional = {role: name for role in OPTIONAL if (name := getattr(spec, role))}
    listed = [*names, *(spec.next_features or ()), *(spec.rewards or ()), *optional.values()]
    columns = Columns(listed, spec.missing or [], spec.dialect, ranges(optional))
    size = spec.features if isinstance(spec.features, int) else len(names) or None
    reader = OwnLog(columns, size, [*optional], spec.discount, spec.trace_decay)
    if spec.sites:
        assert size
        return at_sites(spec.sites, names or numbered(size), reader, "log", is_in_order=True)
    terms, gaps = reader.read(spec.log)
    if not terms.length:
        raise InputError("no transition is complete.", origin_of(spec.log))
    lacking = f"; {gaps:,} more lack a value" * bool(gaps)
    rewards = len(terms.offsets)
    return ChainProblem(
        names=names or numbered(terms.features.shape[1]),
        agents=rewards if rewards > 1 else require_agents(agents or 1),
        agent_names=spec.rewards if len(spec.rewards or ()) > 1 else None,
        has_numbered_data=rewards > 1 and not spec.rewards,
        own_samples=False,
        terms=terms,
        chain=row_chain([terms.length], is_random=False),
        data="log",
        is_in_order=True,
        log_length=terms.length,
        notes=[f"Used {terms.length:,} transitions{lacking}."],
    )
