"""kind = "regression": least squares, logistic or Poisson, with a row of a table as a sample."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from pushsa.inputs.schema import Experiment, File, Names, ProblemKeys, Sites, TableKeys, as_list
from pushsa.problems.problem import Problem, require_agents
from pushsa.problems.sites import at_sites, files_problem, row_chain, rows_problem, write_receipts
from pushsa_agent import limits
from pushsa_agent.errors import InputError, listing
from pushsa_agent.learning.private import OwnRows, PrivateTargets, target_ranges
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
    family: Literal["gaussian", "binomial", "poisson"] | None = None
    sites: Sites | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (key := self.require_one_of("file", "files", "sites")) != "file":
            self.forbid(f"goes with `file`; with `{key}`, name one `target`", "targets")
            if self.target is None or (self.private and self.files) or self.samples == "shared":
                raise ValueError(f"`{key}` needs `target`, and cannot be private or share samples")
        elif self.targets:
            self.forbid("goes with `files` or private data; leave it out", "target")
        if not self.features and not self.intercept:
            raise ValueError("with no `features` and no `intercept` there is nothing to fit")
        return self

    def columns(self, *targets: str) -> Columns:
        ranges = target_ranges(self.family or "gaussian", list(targets))
        return Columns([*self.features, *targets], self.missing, self.dialect, ranges)

    def build(self, experiment: Experiment, agents: int | None) -> Problem:
        for key in ("features", "targets"):
            if repeated := [name for name, n in Counter(getattr(self, key)).items() if n > 1]:
                raise InputError(f"`problem.{key}` lists {listing(repeated)} twice. Keep one.")
        names = ["intercept"] * self.intercept + self.features
        return (
            self._on_own_rows(names) if self.file is None else self._on_shared_rows(names, agents)
        )

    def with_agents(self, names: list[str]) -> ProblemKeys:
        return self.model_copy(
            update={key: getattr(self, key) + names for key in self.given("sites", "targets")}
        )

    def public_part(self, problem: Problem, folder: Path) -> tuple[ProblemKeys, Problem]:
        if problem.site_rows:
            receipts = write_receipts(problem, len(self.features) + 1, folder)
            keys = self.model_copy(update={"files": receipts})
            return keys, keys._on_own_rows(problem.names)
        if not problem.private or self.file is None:
            return self, problem
        import pandas as pd

        # The table of shared features may hold the private targets too.
        table = read_table(self.file, self.dialect, self.features, as_numbers=True)
        features = pd.DataFrame(table.numbers(self.features, self.missing), columns=self.features)
        return self.model_copy(update={"file": features}), problem

    def _on_own_rows(self, names: list[str]) -> Problem:
        assert self.target
        reader = OwnRows(self.columns(self.target), self.intercept, self.family or "gaussian")
        is_random = self.order == "random"
        if self.files:
            return files_problem(self.files, reader, names, is_random)
        assert self.sites
        is_linear = reader.family == "gaussian"
        return at_sites(
            self.sites, names, reader, "rows", is_linear=is_linear, is_in_order=not is_random
        )

    def _on_shared_rows(self, names: list[str], agents: int | None) -> Problem:
        public = [] if self.private or self.targets is None else self.targets
        if not self.features and not public:
            raise InputError("with private targets, name at least one of the shared `features`.")
        rows, is_complete, note = read_complete_rows(self.file, self.columns(*public))
        limits.require_at_most("rows", len(rows), limits.TRANSITIONS, "Use fewer rows.")
        features, targets = np.hsplit(rows, [len(self.features)])
        features = np.column_stack([np.ones((len(rows), int(self.intercept))), features])
        family, offsets = (
            self.family or "gaussian",
            targets.T if public else np.zeros((1, len(rows))),
        )
        # The site's file is its own, so only what holds for any file is taken from the keys.
        target, ranges = [self.target] if self.target else [], target_ranges(family, ["the target"])
        column = Columns(target, self.missing, Dialect(encoding=self.encoding), ranges)
        return rows_problem(
            RankOneTerms.of_rows(features, offsets, None, family),
            row_chain([len(rows)], self.order == "random"),
            self.own_samples,
            private=None if public else PrivateTargets(column, is_complete),
            is_in_order=self.order != "random",
            names=names,
            agents=len(self.targets) if self.targets else require_agents(agents),
            agent_names=self.targets,
            notes=[note],
        )
