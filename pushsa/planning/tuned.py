"""Plans in which the collector decides as the run goes on: online tuning, and the exact fit."""

import math

import numpy as np

from pushsa.analysis.heterogeneity import noise_in_disagreement
from pushsa.analysis.interval_validity import FIXED_ORDER
from pushsa.analysis.rounds import recorded_rounds
from pushsa.analysis.run_length import RunLength
from pushsa.analysis.setup import Setup
from pushsa.planning.attendance import attendance_for
from pushsa.planning.outlook import Outlook
from pushsa.planning.plan import FitPlan, OnlinePlan, Plan
from pushsa.planning.programs import basic_program
from pushsa.problems.problem import FiniteProblem
from pushsa_agent import limits
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError
from pushsa_agent.learning.learner import Online
from pushsa_agent.learning.tables import DenseTerms
from pushsa_agent.program import Fit
from pushsa_coordinator.tuning.fitting import FitSettings
from pushsa_coordinator.tuning.online import OnlineSettings

_PILOT_SAMPLES = 10  # for each entry of θ
_MAX_BATCH, _MAX_BATCH_VALUES = 2**14, 2**24  # the second is for all agents and replicas
_SMALL_DIMENSION = 128  # past this, the collector keeps fewer blocks of K² numbers
_MAX_CONDITION = 1e10
_GIVE_A_STEP = "Add a [step], such as size = 0.01 for a constant one"


def tuned_plan(setup: Setup, gain: Floats | None, outlook: Outlook) -> Plan:
    """`gain` is the model's, if that is to be used."""
    cure = "Use fewer features, or give `rounds` and a [step]."
    limits.require_at_most("entries of θ to tune", setup.dimension, limits.TUNED_DIMENSION, cure)
    return (
        _fit_plan(setup, outlook) if setup.method == "fit" else _online_plan(setup, gain, outlook)
    )


def tuned_outlook(setup: Setup, length: RunLength | None) -> Outlook:
    """Where the model is known, it tells how many samples an interval needs."""
    if setup.method == "fit":
        return Outlook.of(setup, "")
    model = setup.model
    is_fixed = (
        model.chain.is_fixed and model.chain.period > 1 if model else setup.problem.is_in_order
    )
    if is_fixed and (setup.problem.data != "log" or setup.problem.at_sites):
        return Outlook.of(setup, FIXED_ORDER)
    if setup.liars:
        return Outlook.of(setup, "liars leave a bias that more samples may not shrink")
    if length is None:
        return Outlook.of(setup, "")
    samples, reason = length.for_blocks()
    advice = f"{reason}. To get one, set {setup.experiment.length_for(samples)} or more"
    return Outlook.of(setup, advice if reason else "")._replace(interval_samples=samples)


def _fit_plan(setup: Setup, outlook: Outlook) -> FitPlan:
    problem, stop = setup.problem, setup.experiment.stop
    settings = FitSettings(
        names=problem.names,
        agents=setup.agents,
        is_log=problem.data == "log",
        is_linear=problem.is_linear,
        shared_rows=not problem.has_private_matrix,
        half_width=stop.half_width if stop else None,
        most_readings=stop.samples if stop else None,
    )
    program = basic_program(setup)._replace(fit=Fit(settings.most_readings))
    return FitPlan(setup, program, [], outlook, attendance_for(setup), settings)


def _online_plan(setup: Setup, gain: Floats | None, outlook: Outlook) -> OnlinePlan:
    experiment, problem, size = setup.experiment, setup.problem, setup.dimension
    half_width, paths = (
        experiment.stop.half_width if experiment.stop else None,
        setup.agents * experiment.replicas,
    )
    _require_tunable(setup)
    if half_width and outlook.no_interval and outlook.interval_samples >= limits.ROUNDS:
        raise InputError(
            f"`stop.half_width` needs an interval, and there is none: {outlook.no_interval}. "
            "Give `stop.samples` in its place."
        )
    blocks = 16 if size <= _SMALL_DIMENSION else 4
    needed = 8 * size**2 * (6 * paths + 6 * blocks * experiment.replicas)
    needed += 8 * size**2 * 12 * blocks * paths * experiment.agents_may_change
    limits.require_memory("The sums of online tuning", needed, "Use fewer replicas or features.")
    values = size**2 if isinstance(problem.terms, DenseTerms) or problem.has_jacobian else size
    pilot = _PILOT_SAMPLES * size / (setup.agents if problem.own_samples else 1)
    start = setup.influence @ np.broadcast_to(setup.initial, (setup.agents, size))
    settings = OnlineSettings(
        names=problem.names,
        agents=setup.agents,
        initial=np.tile(start, (experiment.replicas, 1)),
        is_linear=problem.is_linear,
        needs_full_rank=problem.data == "rows",
        shared_samples=not problem.own_samples,
        gain=gain,
        pilot_samples=2 ** math.ceil(math.log2(max(pilot, 2))),
        mixing_rounds=noise_in_disagreement(setup),
        batch=experiment.batch or (1 if experiment.rounds else None),
        max_batch=int(np.clip(_MAX_BATCH_VALUES // (paths * values), 1, _MAX_BATCH)),
        blocks=blocks,
        most_samples=_most_samples(setup),
        half_width=half_width,
        no_interval=outlook.no_interval,
        interval_samples=outlook.interval_samples,
    )
    online = Online(problem.is_linear, setup.agents * setup.influence)
    return OnlinePlan(
        setup,
        basic_program(setup)._replace(online=online),
        _records(setup),
        outlook,
        attendance_for(setup),
        settings,
    )


def _records(setup: Setup) -> list[int]:
    experiment = setup.experiment
    if experiment.rounds:
        return recorded_rounds(experiment.rounds, experiment.record, False, setup.network.every)
    every = experiment.record.every
    if every or experiment.record.rounds:
        regular = range(every, every * limits.RECORDS, every) if every else ()
        return sorted({*regular, *(experiment.record.rounds or ())})
    per_decade = max(1, experiment.record.points // 4)
    return sorted({round(10 ** (step / per_decade)) for step in range(12 * per_decade)})


def _most_samples(setup: Setup) -> int:
    problem, wanted = setup.problem, setup.experiment.samples
    if isinstance(problem, FiniteProblem) and problem.replay is not None:
        return wanted or len(problem.replay)
    if problem.log_length and wanted and wanted > problem.log_length:
        raise InputError(
            f"`{setup.experiment.length_key}` asks for {wanted:,} samples, and the log has "
            f"{problem.log_length:,} transitions. Leave it out, to fit the whole log exactly."
        )
    return wanted or problem.log_length or limits.ROUNDS


def _require_tunable(setup: Setup) -> None:
    if setup.algorithm.liars:
        raise InputError(
            "tuning sums over all agents, which one liar could spoil. Give the trimmed rule "
            "`rounds` and no `batch` or, where pushsa cannot see the whole problem, a [step]."
        )
    if not setup.algorithm.has_linear_limit:
        model = ", or `rounds` and no `batch`" * bool(setup.model)
        raise InputError(f"pushsa cannot tune your rule as it runs. {_GIVE_A_STEP}{model}.")
    if setup.problem.why_untunable:
        raise InputError(
            f"pushsa cannot choose a step, as {setup.problem.why_untunable}. {_GIVE_A_STEP}."
        )
    equation = setup.equation
    if equation and setup.problem.data == "rows" and equation.white_gain is not None:
        sizes = np.sqrt(abs(equation.matrix.diagonal()))
        if np.linalg.cond(equation.matrix / np.outer(sizes, sizes)) > _MAX_CONDITION:
            raise InputError(
                "the columns are too nearly dependent to be tuned in batches. For the exact fit, "
                "leave out `rounds`, `batch` and [stop]; or subtract a typical value from each."
            )
