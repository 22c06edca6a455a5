"""A run's status as Prometheus metrics."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from pushsa.live.watcher import AGENT_STATES, STATES, Status

_GAUGES = {
    "round": ("round", "The round that the slowest agent has reached."),
    "rounds": ("planned_rounds", "The round at which the run will end."),
    "samples": ("samples", "Samples of each agent's path, at the last record."),
    "rate": ("rounds_per_second", "The recent pace."),
    "mse": ("mse", "The agents' mean-square distance from the answer, where that is known."),
    "disagreement": ("disagreement", "The agents' mean-square distance from their own mean."),
    "healthy": ("healthy", "1 while /healthz answers 200."),
    "age_s": ("status_age_seconds", "The time since the run last told of itself."),
}


def render(status: Status) -> str:
    return generate_latest(_Metrics(status)).decode()


@dataclass
class _Metrics:
    status: Status

    def collect(self) -> Iterator[Metric]:
        status = self.status
        for key, (name, about) in _GAUGES.items():
            if status[key] is not None:
                yield GaugeMetricFamily(f"pushsa_{name}", about, status[key])
        yield CounterMetricFamily(
            "pushsa_recoveries", "Returns to a checkpoint.", status["recoveries"]
        )
        states = {state: state == status["state"] for state in STATES}
        yield _labelled("state", "1 for the state that the run is in.", "state", states)
        counts = {state: status["agent_counts"][state] for state in AGENT_STATES}
        yield _labelled("agents", "Agents in each state.", "state", counts)
        rounds = {agent["name"]: agent["round"] for agent in status["agents"]}
        yield _labelled("agent_round", "The round that each agent has reached.", "agent", rounds)
        low, high = zip(*status["interval"], strict=True) if status["interval"] else ((), ())
        for name, about, values in (
            ("estimate", "The estimate so far.", status["estimate"] or ()),
            ("interval_low", "The lower end of its 95% interval.", low),
            ("interval_high", "The upper end of its 95% interval.", high),
        ):
            yield _labelled(name, about, "entry", dict(zip(status["names"], values, strict=False)))


def _labelled(name: str, about: str, label: str, values: Status) -> Metric:
    family = GaugeMetricFamily(f"pushsa_{name}", about, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], value)
    return family
