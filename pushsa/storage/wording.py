"""A run's summary in words, for the terminal, the notebook and the report alike."""

from collections import Counter
from typing import Any

import numpy as np

from pushsa_agent.arrays import NORMAL_QUANTILE
from pushsa_agent.errors import listing

Summary = dict[str, Any]

_NO_ERRORS = (
    "Standard errors need public targets for least squares, or an exact fit of sites' rows."
)
_MAX_SPELLED_OUT = 4  # entries of θ
_MAX_EVENTS = 6


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def agent(name: str) -> str:
    return f"agent {name}" if name.isdecimal() else name


def tally(statuses: Counter[str]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())


def is_fit(summary: Summary) -> bool:
    return summary.get("method") == "fit"


def choices(summary: Summary) -> str:
    if is_fit(summary):
        return "an exact fit, by whole passes over the data" + ", under masks" * bool(
            summary["masked"]
        )
    if summary.get("masked"):
        return f"push-sa with {summary['weights']} weights, on masked drifts"
    if summary.get("method") == "online":
        gain = "a learned gain" if summary["gain"] == "learned" else "the model's gain"
        return (
            f"{summary['algorithm']} with {summary['weights']} weights and {gain}, tuned as it runs"
        )
    return (
        f"{summary['algorithm']} with {summary['weights']} weights, step {summary['step']}, "
        f"gain {summary['gain']}, estimator {summary['estimator']}"
    )


def headline(summary: Summary) -> str:
    rounds, seconds = summary["rounds"], summary["seconds"]
    status = summary["status"]
    verbs = {"finished": "Finished", "running": "Still running, after"}
    verb = verbs.get(status, f"{status.capitalize()} after")
    agents = counted(len(summary["agent_names"]), "agent")
    replicas = f" and {summary['replicas']:,} replicas" if summary["replicas"] > 1 else ""
    samples, done = summary.get("samples", rounds), counted(rounds, "round")
    if is_fit(summary):
        return f"{verb} {done} of an exact fit with {agents} in {seconds:,.1f} s."
    count, unit = (samples, "samples") if samples > rounds else (rounds, "rounds")
    pace = f" in {seconds:,.1f} s ({count / seconds:,.0f} {unit} a second)" if seconds else ""
    done += f" and {samples:,} samples" * (samples > rounds)
    doubt = " The estimate is not known to have settled." * (summary.get("settled") is False)
    return f"{verb} {done} with {agents}{replicas}{pace}.{doubt}"


def limits_differ(summary: Summary) -> bool:
    limit, average = summary["limit"], summary["average_limit"]
    if limit is None or average is None:
        return False
    return not np.allclose(limit, average, rtol=0, atol=1e-9 * np.abs([limit, average]).max())


def answer_table(summary: Summary) -> dict[str, list[Any]]:
    """The names of θ's entries, and then the figures."""
    heading = "coefficient" if _is_regression(summary) else "entry"
    return {heading: summary["names"], **_answer_columns(summary)}


def _is_regression(summary: Summary) -> bool:
    return summary.get("problem") == "regression"


def _answer_columns(summary: Summary) -> dict[str, list[float]]:
    estimate, interval = summary["estimate"], summary["interval"]
    columns = {"estimate": estimate}
    if not _is_regression(summary):
        if interval:
            columns["95% from"], columns["95% to"] = np.array(interval, float).T.tolist()
    elif estimate:
        if errors := summary["standard_error"]:
            # The estimate is not quite least squares, and the interval must make up for that.
            half = NORMAL_QUANTILE * np.hypot(
                errors, np.subtract(estimate, summary["limit"] or estimate)
            )
            columns["robust s.e."] = errors
            columns["95% from"], columns["95% to"] = np.add(estimate, [-half, half]).tolist()
        if interval and is_fit(summary) and np.diff(interval).any():
            columns["95% from"], columns["95% to"] = np.transpose(interval).tolist()
        elif is_fit(summary) and not interval:
            columns = {name: values for name, values in columns.items() if "95%" not in name}
        elif interval and not is_fit(summary):
            columns["solver's error"] = abs(np.transpose(interval) - estimate).max(axis=0).tolist()
    columns["θ*"] = None if is_fit(summary) else summary["limit"]
    if limits_differ(summary):
        columns["plain average"] = summary["average_limit"]
    return {name: values for name, values in columns.items() if values is not None}


def verdict(summary: Summary) -> str:
    """The answer, in a sentence or two."""
    if summary["status"] == "diverged":
        return "The run diverged, so it has no answer."
    if summary["estimate"] is None:
        return "The run has no estimate yet."
    estimate = summary["estimate"]
    if len(estimate) > _MAX_SPELLED_OUT:
        return accuracy(summary)
    values = ", ".join(f"{value:.6g}" for value in estimate)
    so_far = "" if summary["status"] == "finished" else " so far"
    told = f"θ = {values}" if len(estimate) == 1 else f"θ = ({values})"
    if not all(name.isdecimal() for name in summary["names"]):
        named = zip(summary["names"], estimate, strict=True)
        told = ", ".join(f"{name} = {value:.6g}" for name, value in named)
    return f"The answer{so_far} is {told}. {accuracy(summary)}"


def accuracy(summary: Summary) -> str:
    estimate, limit = summary["estimate"], summary["limit"]
    if is_fit(summary):
        return "It is the exact fit of all the data, and every agent has it."
    if summary.get("masked"):
        return "θ* is not known here. Under masks, no agent's own θ is recorded."
    if limit is None:
        return f"θ* is not known here. The agents' disagreement is {summary['disagreement']:.3g}."
    error = float(np.linalg.norm(np.subtract(estimate, limit)))
    return (
        f"The estimate is {error:.3g} from θ*, whose norm is {np.linalg.norm(limit):.3g}. "
        f"The agents' own mean-square error is {summary['mse']:.3g}."
    )


def remarks(summary: Summary) -> list[str]:
    return ([] if summary["estimate"] is None else [accuracy(summary)]) + caveats(summary)


def caveats(summary: Summary) -> list[str]:
    said = [*summary.get("findings", ()), *_on_changes(summary), *_on_liars(summary)]
    if limits_differ(summary):
        low, high = min(filter(None, summary["influence"])), max(summary["influence"])
        said.append(
            f"θ* is not the plain average: an agent's influence runs from {low:.3g} to {high:.3g}."
        )
    if ":" in summary["algorithm"] and summary["limit"] is not None:
        said.append("θ* is the limit that these weights imply; your rule may have another.")
    if summary["status"] == "finished" or (is_fit(summary) and summary["estimate"]):
        said += _on_intervals(summary)
    if cut_off := summary.get("cut_off"):
        said.append(
            f"Cut off from the rest when the run ended: {listing(map(agent, cut_off))}. The "
            "estimate still counts every agent's data, but the agents' own θ do not."
        )
    if summary["recoveries"]:
        said.append(f"It went back to a checkpoint {counted(summary['recoveries'], 'time')}.")
    return said


def _on_changes(summary: Summary) -> list[str]:
    if not (changes := summary.get("changes")):
        return []
    events = [
        f"{listing(map(agent, change[verb]))} {verb} at round {change['round']:,}"
        for change in changes
        for verb in ("left", "joined")
        if change[verb]
    ]
    told = "; ".join(events[-_MAX_EVENTS:]).replace(
        " left at round 0", " was not there at the start"
    )
    earlier = f"{len(events) - _MAX_EVENTS:,} in summary.json, and then " * (
        len(events) > _MAX_EVENTS
    )
    whom = listing(map(agent, summary["present"]))
    return [f"The answer is for {whom}. Changes: {earlier}{told}."]


def _on_liars(summary: Summary) -> list[str]:
    said, suspects = [], summary.get("suspects")
    if suspects:
        said.append(
            f"Suspects, whose values were far off or missing: {listing(map(agent, suspects))}. An "
            "honest agent with unusual data can be one, and none was expelled."
        )
    honest = {*summary.get("honest", ())}
    left_out = [name for name in summary.get("present", ()) if name not in honest]
    if left_out and not is_fit(summary):
        said.append(f"θ* and the errors leave out {listing(map(agent, left_out))}.")
    if summary.get("liars") and summary["limit"] is not None:
        said.append(
            "The trimmed rule ends near θ*, among the agents' own solutions, and not at it."
        )
    return said


def _on_intervals(summary: Summary) -> list[str]:
    reason = summary["no_interval"]
    if not _is_regression(summary) or (is_fit(summary) and reason):
        return [f"No 95% interval: {reason}."] if reason else []
    confidence = "The 95% limits are a confidence interval, from robust (HC0) standard errors."
    if is_fit(summary):
        if np.diff(summary["interval"]).any():
            return ["The 95% limits come from the spread between stretches of the readings."]
        return [confidence if summary["standard_error"] else _NO_ERRORS]
    solver = (
        "The solver's error is how far the estimate may be from the exact fit (θ*), with 95% "
        "confidence. More rounds shrink it."
    )
    return [
        confidence if summary["standard_error"] else _NO_ERRORS,
        f"No 95% interval for the solver's error: {reason}." if reason else solver,
    ]
