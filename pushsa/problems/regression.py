"""kind = "regression": least squares, with a row of a table as each round's sample."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from pushsa.inputs.schema import Experiment, File, Names, ProblemKeys, TableKeys, as_list
from pushsa.problems.models import RankOneModel
from pushsa.problems.problem import FiniteProblem, Problem, require_agents
from pushsa.problems.sites import PooledSites, row_chain, sites_problem
from pushsa_agent import limits
from pushsa_agent.errors import InputError, listing
from pushsa_agent.learning.private import PrivateTargets
from pushsa_agent.learning.tables import RankOneTerms
from pushsa_agent.readers.regression import Columns, read_complete_rows
from pushsa_agent.readers.tables import Dialect, read_table


class RegressionKeys(TableKeys, ProblemKeys):
    file_keys = ("file", "files")

    kind: Literal["regression"]
    file: File = None
    files: Annotated[list[File], Field(min_length=1)] | None = None
    features: Names
    targets: Annotated[Names, Field(min_length=1)] | None = None
    target: str | None = None
    private: bool = False
    intercept: bool = True
    missing: Annotated[list[float | str], BeforeValidator(as_list)] = Field(default_factory=list)
    order: Literal["random", "sequential"] = "random"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.require_one_of("file", "files") == "files":
            self.forbid("goes with `file`; with `files`, name one `target`", "targets")
            if self.target is None or self.private or self.samples == "shared":
                raise ValueError("`files` needs `target`, and cannot be private or share samples")
        elif self.targets:
            self.forbid("goes with `files` or private data; leave it out", "target")
        if not self.features and not self.intercept:
            raise ValueError("with no `features` and no `intercept` there is nothing to fit")
        return self

    def columns(self, *targets: str) -> Columns:
        return Columns([*self.features, *targets], self.missing, self.dialect)

    def build(self, experiment: Experiment, agents: int | None) -> Problem:
        for key in ("features", "targets"):
            if repeated := [name for name, n in Counter(getattr(self, key)).items() if n > 1]:
                raise InputError(f"`problem.{key}` lists {listing(repeated)} twice. Keep one.")
        names = ["intercept"] * self.intercept + self.features
        return self._on_own_rows(names) if self.files else self._on_shared_rows(names, agents)

    def public_part(self, problem: Problem, folder: Path) -> tuple[ProblemKeys, Problem]:
        if isinstance(problem, PooledSites):
            receipts = problem.write_receipts(len(self.features) + 1, folder)
            keys = self.model_copy(update={"files": receipts})
            return keys, keys._on_own_rows(problem.names)
        if not problem.private:
            return self, problem
        import pandas as pd

        # The table of shared features may hold the private targets too.
        table = read_table(self.file, self.dialect, self.features)
        features = pd.DataFrame(table.numbers(self.features, self.missing), columns=self.features)
        return self.model_copy(update={"file": features}), problem

    def _on_own_rows(self, names: list[str]) -> Problem:
        assert self.files and self.target
        columns = self.columns(self.target)
        return sites_problem(self.files, columns, names, self.intercept, self.order == "random")

    def _on_shared_rows(self, names: list[str], agents: int | None) -> Problem:
        public = [] if self.private or self.targets is None else self.targets
        if not self.features and not public:
            raise InputError("with private targets, name at least one of the shared `features`.")
        rows, is_complete, note = read_complete_rows(self.file, self.columns(*public))
        limits.require_at_most("rows", len(rows), limits.TRANSITIONS, "Use fewer rows.")
        features, targets = np.hsplit(rows, [len(self.features)])
        features = np.column_stack([np.ones((len(rows), int(self.intercept))), features])
        terms = RankOneTerms.of_rows(
            features, targets.T if public else np.zeros((1, len(rows))), None
        )
        # The site's file is its own, so only what holds for any file is taken from the keys.
        target = [self.target] if self.target else []
        column = Columns(target, self.missing, Dialect(encoding=self.encoding))
        return FiniteProblem.of(
            RankOneModel(row_chain([len(rows)], self.order == "random"), terms, self.own_samples),
            None if public else PrivateTargets(column, is_complete),
            names=names,
            agents=len(self.targets) if self.targets else require_agents(agents),
            agent_names=self.targets,
            notes=[note],
        )
