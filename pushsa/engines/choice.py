"""The quickest engine for a job."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from pushsa.engines.engine import KERNELS, Engine
from pushsa.engines.lockstep import LockstepEngine
from pushsa.engines.together import TogetherEngine
from pushsa.networks.bounded import Compiler
from pushsa.problems.sources import Walk
from pushsa_agent.learning.tables import Tables
from pushsa_agent.protocol.agent import AgentJob
from pushsa_coordinator.services.interfaces import Checkpoint, Source


class Choice(NamedTuple):
    new_engine: Callable[[Checkpoint], Engine]
    source: Source
    compiler: Compiler | None = None  # set if the engine is the compiled one


def choose_engine(
    job: AgentJob, agents: int, source: Source, stack: ExitStack, *, compiled: bool = True
) -> Choice:
    """Any threads that it needs end with the stack."""
    learning, algorithm = job.learning, job.learning.new_algorithm()
    if job.faults or not algorithm.vectorised:
        return Choice(partial(LockstepEngine, job, agents), source)
    if not (compiled and type(algorithm) in KERNELS and isinstance(learning.terms, Tables)):
        return Choice(partial(TogetherEngine, learning, agents, job.own_samples), source)
    from pushsa.engines import kernels
    from pushsa.engines.compiled import CompiledEngine, CompiledWalk, ThreadPool

    threads = stack.enter_context(ThreadPool())
    source = CompiledWalk(source, threads) if isinstance(source, Walk) else source
    return Choice(partial(CompiledEngine, learning, agents, threads), source, kernels.compiled)
