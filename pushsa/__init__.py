"""Distributed linear stochastic approximation over changing directed graphs.

Names load on first use, so that an agent process, or `pushsa --help`, pays for none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pushsa.construct import experiment, linear, regression, stream, td
    from pushsa.deployment.serving import run_agent, run_oracle
    from pushsa.errors import ClusterError, DivergedError, InputError, PushsaError
    from pushsa.experiments.schema import Experiment
    from pushsa.problems.custom import CustomProblem
    from pushsa.problems.stream import Transition
    from pushsa.reporting.reports import report
    from pushsa.results.result import Result, load
    from pushsa.running import resume, run
    from pushsa.sweeps.sweeping import Sweep, sweep
    from pushsa.theory.bounds import bounds
    from pushsa.theory.check import check
    from pushsa.theory.forecast import forecast
    from pushsa_agent.rules import Rule

_HOMES = {
    "pushsa.construct": ("experiment", "linear", "regression", "stream", "td"),
    "pushsa.deployment.serving": ("run_agent", "run_oracle"),
    "pushsa.errors": ("ClusterError", "DivergedError", "InputError", "PushsaError"),
    "pushsa.experiments.schema": ("Experiment",),
    "pushsa.problems.custom": ("CustomProblem",),
    "pushsa.problems.stream": ("Transition",),
    "pushsa.reporting.reports": ("report",),
    "pushsa.results.result": ("Result", "load"),
    "pushsa.running": ("resume", "run"),
    "pushsa.sweeps.sweeping": ("Sweep", "sweep"),
    "pushsa.theory.bounds": ("bounds",),
    "pushsa.theory.check": ("check",),
    "pushsa.theory.forecast": ("forecast",),
    "pushsa_agent.rules": ("Rule",),
}

__all__ = [
    "ClusterError", "CustomProblem", "DivergedError", "Experiment", "InputError", "PushsaError",
    "Result", "Rule", "Sweep", "Transition", "bounds", "check", "experiment", "forecast", "linear",
    "load", "regression", "report", "resume", "run", "run_agent", "run_oracle", "stream", "sweep",
    "td",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'pushsa' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
