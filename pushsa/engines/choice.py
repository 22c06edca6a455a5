"""The quickest engine for a job."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pushsa.engines.engine import KERNELS, Engine
from pushsa.engines.lockstep import LockstepEngine
from pushsa.engines.threads import ThreadPool
from pushsa.engines.together import TogetherEngine
from pushsa.networks.bounded import Compiler
from pushsa_agent.arrays import Samples
from pushsa_agent.learning.sources import Walk
from pushsa_agent.learning.stretch import Stretch
from pushsa_agent.learning.tables import Tables
from pushsa_agent.protocol.agent import AgentJob
from pushsa_coordinator.services.interfaces import Checkpoint, Source


class Choice(NamedTuple):
    new_engine: Callable[[AgentJob, Checkpoint], Engine]  # for that job, among any of its agents
    source: Source
    compiler: Compiler | None = None  # set if the engine is the compiled one


def choose_engine(
    job: AgentJob,
    agents: int,
    source: Source,
    threads: ThreadPool,
    stack: ExitStack,
    *,
    batch: int,
    compiled: bool = True,
) -> Choice:
    learning, algorithm = job.learning, job.learning.new_algorithm()
    is_plain = batch == 1 and not learning.online and type(algorithm) in KERNELS
    is_table = isinstance(learning.terms, Tables) and learning.terms.is_linear
    if not (compiled and is_plain and is_table and algorithm.vectorised):
        is_together = algorithm.vectorised and not job.faults
        return Choice(partial(TogetherEngine if is_together else LockstepEngine, agents), source)
    from pushsa.engines import compiler
    from pushsa.engines.compiled import CompiledEngine, CompiledWalk
    from pushsa.engines.lossy import LossyEngine

    # BLAS threads spin, and would take the kernel's cores.
    stack.enter_context(threadpool_limits(1))
    source = CompiledWalk(source, threads) if isinstance(source, Walk) else source
    return Choice(
        partial(LossyEngine if job.faults else CompiledEngine, agents, threads),
        source,
        compiler.compiled,
    )


def take_batches(source: Source, stretch: Stretch, round: int, most_rounds: int) -> Samples:
    """Of one round or more, as (round, batch, replica, …)."""
    size, rounds = stretch.batch_at(round)
    parts, held = [], 0
    while not held or held % size:
        part = source.take(-held % size or size * min(rounds, most_rounds))
        parts += [part] if len(part) else []
        held += len(part)
    samples = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return samples.reshape(-1, size, *samples.shape[1:])
