"""All that an agent needs to know, as data. The planner makes it, and an agent never plans."""

from copy import deepcopy
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from pushsa_agent.arrays import Floats, State
from pushsa_agent.learning.algorithm import Algorithm
from pushsa_agent.learning.attacks import Attacked, Liars
from pushsa_agent.learning.drift import Terms, own
from pushsa_agent.learning.learner import Averaging, Centring, Learning, Online
from pushsa_agent.learning.passes import FixedRows
from pushsa_agent.learning.private import Private
from pushsa_agent.learning.rules import rule_class
from pushsa_agent.learning.sources import SiteDraws, Words
from pushsa_agent.learning.tables import RankOneTerms, Tables
from pushsa_agent.learning.tails import TailCheck
from pushsa_agent.learning.users_rule import UsersRule
from pushsa_agent.protocol.agent import AgentJob
from pushsa_agent.protocol.faults import Faults
from pushsa_agent.protocol.fitting_agent import FitJob
from pushsa_agent.users_code import Code


class Fit(NamedTuple):
    """An exact fit by whole passes, which needs no rule and no neighbour."""

    most_readings: int | None  # of a feed


class Program(NamedTuple):
    """For every agent or, after `only`, for one."""

    names: list[str]  # of θ's entries
    is_regression: bool
    rule: str | Code  # a built-in one, or what makes the user's
    terms: Terms
    gains: list[Floats]  # they multiply the drift in turn
    initial: Floats  # (1 or agents, K)
    scales: Floats  # of each agent's step
    replicas: int
    averaging: Averaging
    own_samples: bool
    faults: Faults | None  # None on reliable links
    deadline_s: float
    law: Floats  # how often each sample comes, where the agent needs to know; else empty
    private: Private | None  # what the terms lack until the site has read its data
    tail_check: TailCheck | None  # what the planner cannot check without that data
    online: Online | None = None
    fit: Fit | None = None
    draws: SiteDraws | None = None  # for a site that samples its own rows
    is_masked: bool = False
    own_rows: int | None = None  # how many that has, once it has read them
    options: dict[str, Any] = {}  # noqa: RUF012 (keywords of the rule, never changed)
    liars: Liars | None = None  # injected
    rule_key: Words = np.zeros(1, np.uint64)  # of a user's rule's random numbers
    batch: int = 0  # of every round, where the steps are fixed

    def only(self, agent: int) -> "Program":
        initial, scales = (
            own(each, range(agent, agent + 1)) for each in (self.initial, self.scales)
        )
        return self._replace(terms=self.terms.only(agent), initial=initial, scales=scales)

    def learning(self) -> Learning:
        gains, centring = self.gains, None
        terms = reduce(lambda terms, gain: terms.with_gain(gain), gains[:-1], self.terms)
        if self.averaging == "centred":
            assert isinstance(terms, Tables)
            centring = Centring(terms.own_matrices(self.law), gains[-1])
        return Learning(
            partial(new_algorithm, self.rule, self.options, self.rule_key, self.liars),
            terms.with_gain(gains[-1]) if gains else terms,
            self.initial,
            self.scales,
            self.replicas,
            self.averaging,
            centring,
            self._findings(),
            self.online,
            self.own_rows,
            batch=self.batch,
        )

    def _findings(self) -> State:
        if self.tail_check is None:
            return {}
        return {"interval_rounds": np.array([self.tail_check.rounds_needed(self.terms, self.law)])}

    def job(self) -> AgentJob:
        return AgentJob(self.learning(), self.own_samples, self.faults, self.deadline_s, self.draws)

    def fit_job(self) -> FitJob:
        terms, scales = self.terms, self.scales
        assert isinstance(terms, RankOneTerms)

        def rows_of(agent: int) -> FixedRows:
            rows = terms.rows_of(agent)
            has_rows = own(scales, range(agent, agent + 1))[0] > 0  # or else it has a stand-in
            return FixedRows(rows if has_rows else rows._replace(here=rows.here[:0]))

        return FitJob(rows_of)


def new_algorithm(
    rule: str | Code, options: dict[str, Any], key: Words, liars: Liars | None = None
) -> Algorithm:
    if isinstance(rule, str):
        algorithm = rule_class(rule)(**options)
    else:
        algorithm = UsersRule(rule.function(**deepcopy(options)), key)
    return Attacked(algorithm, liars) if liars else algorithm
