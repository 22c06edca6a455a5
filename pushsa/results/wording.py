"""A run's summary in words, for the terminal, the notebook and the report alike."""

from collections import Counter
from typing import Any

import numpy as np

Summary = dict[str, Any]

_MAX_SPELLED_OUT = 4  # entries of θ


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def agent(name: str) -> str:
    return f"agent {name}" if name.isdecimal() else name


def tally(statuses: Counter[str]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())


def choices(summary: Summary) -> str:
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
    pace = f" in {seconds:,.1f} s ({rounds / seconds:,.0f} rounds a second)" if seconds else ""
    return f"{verb} {counted(rounds, 'round')} with {agents}{replicas}{pace}."


def limits_differ(summary: Summary) -> bool:
    limit, average = summary["limit"], summary["average_limit"]
    if limit is None or average is None:
        return False
    return not np.allclose(limit, average, rtol=0, atol=1e-9 * np.abs([limit, average]).max())


def answer_columns(summary: Summary) -> dict[str, list[float]]:
    columns = {"estimate": summary["estimate"]}
    if summary["interval"]:
        columns["95% from"], columns["95% to"] = np.array(summary["interval"], float).T.tolist()
    columns["θ*"] = summary["limit"]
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
    said = []
    if limits_differ(summary):
        low, high = min(summary["influence"]), max(summary["influence"])
        said.append(
            f"θ* is not the plain average: an agent's say runs from {low:.3g} to {high:.3g}."
        )
    if ":" in summary["algorithm"] and summary["limit"] is not None:
        said.append("θ* is the limit that these weights imply; your rule may have another.")
    if summary["status"] == "finished" and summary["no_interval"]:
        said.append(f"No 95% interval: {summary['no_interval']}.")
    if summary["recoveries"]:
        said.append(f"It went back to a checkpoint {counted(summary['recoveries'], 'time')}.")
    return said
