"""Running and resuming an experiment, on any back end."""

import logging
import os
import shlex
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from pushsa.engines.simulation import simulate
from pushsa.inputs.code import sendable
from pushsa.inputs.loading import ExperimentLike, Overrides, load_experiment
from pushsa.inputs.schema import Experiment
from pushsa.live.launching import Address, live_server
from pushsa.planning.advice import after_divergence
from pushsa.planning.cluster import ClusterPlan
from pushsa.planning.plan import Plan
from pushsa.planning.planner import make_plan
from pushsa.reporting.result import Result, load
from pushsa.storage import disk, integrity
from pushsa.storage import folder as folders
from pushsa.storage.cut_off import cut_off
from pushsa.storage.progress import watching
from pushsa.storage.saving import live_code
from pushsa.storage.summary import has_finished, read_summary
from pushsa.storage.wording import choices, counted, is_fit
from pushsa.storage.writer import RunWriter
from pushsa_agent.errors import ClusterError, DivergedError, InputError, blaming, suggestion
from pushsa_agent.protocol.member import ERROR_IN_CODE
from pushsa_agent.protocol.messages import Outcome
from pushsa_agent.protocol.ports import LinkError
from pushsa_coordinator.launch import local
from pushsa_coordinator.services.attendance import last_present

log = logging.getLogger("pushsa")

Backend = Literal["processes", "simulator", "ray"]
_MAX_NOTES = 12
_MAY_CHANGE = ("rounds", "stop", "cluster")


class Display(NamedTuple):
    """How a run shows itself."""

    progress: bool = False
    report: bool = True
    serve: Callable[[Path], None] = lambda _: None


def run(
    experiment: ExperimentLike,
    on: Backend = "processes",
    *,
    out: str | os.PathLike[str] | None = None,
    overrides: Overrides | None = None,
    skip_checks: bool = False,
    progress: bool = False,
    serve: Address = None,
) -> Result:
    """Run an experiment: a file, an example's name, or what `pushsa.experiment` returns.

    Without `out`, the result is in memory and nothing is left on disk. `serve` is a port, or
    "HOST:PORT", for the live page. Raises InputError, DivergedError or ClusterError.
    """
    plan = prepare(load_experiment(experiment, overrides), on, skip_checks)
    with ExitStack() as stack:
        serve_folder = stack.enter_context(live_server(serve))
        folder = folders.claim_folder(Path(out or stack.enter_context(disk.scratch_folder())), "")
        outcome = start(plan, folder, on, Display(progress, bool(out), serve_folder))
        raise_unless_finished(outcome, folder if out else None)
        result = replace(load(folder), folder=folder if out else None)
    if result.summary.get("settled") is False:
        log.warning("The estimate is not known to have settled: %s.", result.summary["no_interval"])
    return result


def resume(
    folder: str | os.PathLike[str],
    on: Backend | None = None,
    *,
    experiment: ExperimentLike | None = None,
    overrides: Overrides | None = None,
    progress: bool = False,
    serve: Address = None,
) -> Result:
    """Go on from a run's last checkpoint. An override of `rounds` or `stop` extends it.

    Give the `experiment` again if its functions or classes live in a notebook or a script.
    """
    given = None if experiment is None else load_experiment(experiment)
    with live_server(serve) as serve_folder:
        display = Display(progress, serve=serve_folder)
        outcome = resume_run(Path(folder), on, overrides or {}, display, given)
    raise_unless_finished(outcome, Path(folder))
    return load(folder)


def require_backend(on: str) -> None:
    if on not in get_args(Backend):
        raise InputError(f"cannot run on {on!r}. {suggestion(on, get_args(Backend))}")
    if on != "ray":
        return
    if not find_spec("ray"):
        raise InputError('--on ray needs Ray. In a clone of pushsa: pip install ".[ray]"')
    from pushsa_coordinator.launch import on_ray

    try:
        on_ray.connect()
    except LinkError as error:
        raise InputError(str(error)) from None


def prepare(experiment: Experiment, on: str, skip_checks: bool) -> Plan:
    """Everything that can be refused is refused here, before any folder or process exists."""
    require_backend(on)
    plan = make_plan(experiment, skip_checks=skip_checks)
    with blaming(experiment.origin):
        if plan.setup.problem.missing_part:
            raise InputError(plan.setup.problem.missing_part)
        if on != "simulator":
            sendable(live_code(experiment))
        if on == "processes":
            ClusterPlan(plan).require_room_here()
        elif on == "ray":
            ClusterPlan(plan).cluster()
    return plan


def start(plan: Plan, folder: Path, on: str, display: Display) -> Outcome:
    with disk.locked(folder) as lock_fd:
        folders.require_empty(folder)
        folders.begin(plan, folder, on)
        return _execute(plan, folder, on, lock_fd, display)


def resume_run(
    folder: Path,
    on: str | None,
    overrides: Overrides,
    display: Display,
    given: Experiment | None = None,
) -> Outcome:
    read_summary(folder)
    if fixed := [key for key in overrides if key.partition(".")[0] not in _MAY_CHANGE]:
        raise InputError(
            f"`{fixed[0]}` cannot change within a run; only `rounds`, `stop` and `cluster` can. "
            f"For a new run: pushsa run {shlex.quote(str(folder))} {fixed[0]}=…"
        )
    with disk.locked(folder) as lock_fd:
        summary = read_summary(folder)
        experiment = load_experiment(folder / "experiment.toml", overrides)
        folders.require_no_shorter(folder, experiment)
        folders.require_same_inputs(folder, experiment)
        if given:
            experiment = load_experiment(
                folder / "experiment.toml", {**overrides, **live_code(given)}
            )
        on = on or (summary["on"] if summary["on"] in get_args(Backend) else "processes")
        if has_finished(summary, folders.length_of(experiment)):
            if not integrity.has_sound_outputs(folder, summary):
                _rewrite_outputs(make_plan(experiment, skip_checks=True), folder, summary["on"])
            longer = experiment.length_for(2 * summary.get("samples", summary["rounds"])).replace(
                " ", ""
            )
            log.info(
                "This run is finished already.%s",
                f" To extend it, add {longer}." * (not is_fit(summary)),
            )
            return Outcome("finished")
        plan = prepare(experiment, on, skip_checks=True)
        folders.amend(plan, folder, on)
        return _execute(plan, folder, on, lock_fd, display)


def _rewrite_outputs(plan: Plan, folder: Path, on: str) -> None:
    folders.amend(plan, folder, on)
    with disk.writing(disk.TRY_AGAIN):
        folders.writer_for(plan, folder).close(Outcome("finished"))
    log.info("Wrote states.npz and metrics.csv again, from the journal.")


def _execute(plan: Plan, folder: Path, on: str, lock_fd: int, display: Display) -> Outcome:
    writer = folders.writer_for(plan, folder)
    summary, setup = writer.summary(), plan.setup
    for note in setup.notes[:_MAX_NOTES]:
        log.info("%s", note)
    log.info("%s on %s: %s.", counted(setup.agents, "agent"), on, choices(summary))
    display.serve(folder)
    with watching(folder, display.progress) as on_tick:
        if on == "simulator":
            outcome = simulate(plan, writer, on_tick)
        elif on == "ray":
            from pushsa_coordinator.launch import on_ray

            outcome = on_ray.launch(ClusterPlan(plan).jobs(writer), folder / "logs", on_tick)
        else:
            outcome = local.launch(
                ClusterPlan(plan).jobs(writer), folder / "logs", lock_fd, on_tick
            )
    return conclude(plan, writer, outcome, display.report)


def conclude(plan: Plan, writer: RunWriter, outcome: Outcome, report: bool) -> Outcome:
    """Close the folder, whether or not a collector lived to do so."""
    if writer.is_finished():
        outcome = Outcome("finished")
    else:
        if outcome.status == "diverged":
            outcome = Outcome("diverged", f"{outcome.reason} {after_divergence(plan)}")
        try:
            writer.close(outcome)
        except OSError as error:
            # Where the user's code failed first, its traceback must not be lost.
            earlier = f"{outcome.reason}\n" if outcome.reason.startswith(ERROR_IN_CODE) else ""
            return Outcome("failed", f"{earlier}Cannot write the run folder: {error}.")
    if outcome.status == "finished" and plan.setup.communication.faults:
        with disk.writing():
            present = last_present(writer.membership()) or range(plan.setup.agents)
            writer.update(
                cut_off=[writer.agent_names[i] for i in cut_off(writer.ledgers(), present)]
            )
    if report:
        from pushsa.reporting.page import write_report

        write_report(writer.folder, plan)
    return outcome


def raise_unless_finished(outcome: Outcome, folder: Path | None) -> None:
    hint = f"\nTo go on from the last checkpoint: pushsa resume {shlex.quote(str(folder))}"
    if outcome.reason.startswith(ERROR_IN_CODE):
        hint += "\nIf the cure is a change to your code, start a new run instead."
    reason = outcome.reason + (hint if folder else "")
    match outcome.status:
        case "diverged":
            raise DivergedError(outcome.reason)
        case "interrupted" | "left":
            raise KeyboardInterrupt(reason)
        case "refused":
            raise InputError(outcome.reason)
        case "failed":
            raise ClusterError(reason)
