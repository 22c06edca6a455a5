"""Default steps on random stable problems and schedules: each ends near θ*, or is refused."""

import re
from typing import NamedTuple

import numpy as np

import pushsa
from benchmarks.efficiency import coverage_of
from benchmarks.timing import heading, row
from pushsa.experiments.loading import load_experiment
from pushsa.setting import Setting

PROBLEMS = 200
ROUNDS = 20_000
MOST_ROUNDS = 5_000_000  # a refused problem is run again at the length asked for, up to this
NETWORKS = ("ring", "line", "star", "funnel", "exponential", "gossip", "random", "periodic")


class Trial(NamedTuple):
    rounds_needed: int | None  # if it was refused
    distance: float | None  # of the worst entry from θ*, in standard errors
    coverage: float | None


def random_chain(rng, states):
    """Half of them stay put for 10 to 1,000 rounds at a time."""
    moves = rng.dirichlet(np.full(states, 0.5), states) + 0.05 * np.roll(np.eye(states), 1, 1)
    moves /= moves.sum(axis=1, keepdims=True)
    leave = 10 ** rng.uniform(-3, -1) if rng.random() < 0.5 else 1
    return leave * moves + (1 - leave) * np.eye(states)


def random_problem(rng, agents):
    states = int(rng.integers(2, 9))
    size, moves = int(rng.integers(1, min(states, 4) + 1)), random_chain(rng, states)
    keys = {"samples": "independent"} if rng.random() < 0.2 else {}
    if rng.random() < 0.3:
        rewards = rng.normal(rng.normal(0, 3), 1, (agents, states, states))
        keys |= {"features": rng.normal(size=(states, size)), "trace_decay": rng.choice([0, 0.7])}
        return pushsa.td(moves, rewards, rng.uniform(0.5, 0.95), **keys)
    law = np.linalg.matrix_power(moves, 2**30)[0]
    owners = agents if rng.random() < 0.2 else 1
    wobble = rng.normal(0, rng.uniform(0.1, 2), (owners, states, size, size))
    wobble -= np.tensordot(law, wobble, (0, 1)).mean(axis=0)
    root, twist = rng.normal(size=(2, size, size))
    matrices = wobble - root @ root.T - 0.3 * np.eye(size) + twist - twist.T
    offsets = rng.normal(size=(agents, states, size)) + rng.normal(0, 3, (agents, 1, size))
    return pushsa.linear(moves, matrices if owners > 1 else matrices[0], offsets, **keys)


def random_network(rng, agents):
    kind = str(rng.choice(NETWORKS))
    if kind == "random":
        return {"kind": kind, "probability": rng.uniform(0.1, 0.7)}
    if kind != "periodic":
        return {"kind": kind, "every": int(rng.choice([1, 1, 1, 5]))}
    order, period = rng.permutation(agents), int(rng.integers(2, 5))
    arcs = [*zip(order, np.roll(order, 1), strict=True), *rng.integers(agents, size=(agents, 2))]
    arcs = [(int(source), int(target)) for source, target in arcs]
    return {"function": lambda round: arcs[round % period :: period], "period": period}


def random_experiment(seed):
    rng = np.random.default_rng(seed)
    agents = int(rng.choice([2, 3, 5, 8, 16, 32]))
    problem, network = random_problem(rng, agents), random_network(rng, agents)
    algorithm = str(rng.choice(["push-sa", "push-sa", "push-sa", "consensus", "kushner-yin"]))
    if np.ndim(problem["file"].get("A")) == 4:
        algorithm = "push-sa"  # the agents' own A are stable only in their plain mean
    return pushsa.experiment(problem, network, ROUNDS, algorithm=algorithm, seed=seed)


def trial(seed, most_rounds=MOST_ROUNDS, replicas=1):
    experiment, needed = load_experiment(random_experiment(seed), {"replicas": replicas}), None
    try:
        result = pushsa.run(experiment, on="simulator")
    except pushsa.InputError as refusal:
        if not (asked := re.search(r"Set rounds = (\d+)", str(refusal))):
            raise
        if (needed := int(asked[1])) > most_rounds:
            return Trial(needed, None, None)
        result = pushsa.run(experiment, on="simulator", overrides={"rounds": needed})
    setting = Setting(experiment)
    variances = setting.equation.efficient_covariance(setting.say).diagonal()
    errors = abs(result.states["estimate"] - result.limit)
    distance = (errors / np.sqrt(variances / result.summary["rounds"])).max()
    return Trial(needed, distance, coverage_of(result))


def main():
    trials = {seed: trial(seed) for seed in range(PROBLEMS)}
    columns = "count", "run", "worst distance", "past 6", "with an interval", "coverage"
    heading("Random problems", "problems", *columns)
    for name, is_refused in (("accepted", False), ("refused, and run as long as asked", True)):
        group = {s: t for s, t in trials.items() if (t.rounds_needed is not None) == is_refused}
        distances = {seed: t.distance for seed, t in group.items() if t.distance is not None}
        covered = [t.coverage for t in group.values() if t.coverage is not None]
        misses = [f"seed {seed}" for seed, distance in distances.items() if distance > 6]
        worst, coverage = max(distances.values(), default=0), f"{np.mean(covered):.1%}"
        row(
            name,
            len(group),
            len(distances),
            worst,
            ", ".join(misses) or "none",
            len(covered),
            coverage,
        )
