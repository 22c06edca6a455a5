"""Random problems, in families that each strain the default step in one way."""

import numpy as np
import pandas as pd

import pushsa
from benchmarks.efficiency import alternating_stars, random_arcs

ROUNDS = 20_000
NETWORKS = ("ring", "line", "star", "funnel", "exponential", "gossip", "random", "periodic")


def random_chain(rng, states, leave=None):
    """By default, half of them stay put for 10 to 1,000 rounds at a time."""
    moves = rng.dirichlet(np.full(states, 0.5), states) + 0.05 * np.roll(np.eye(states), 1, 1)
    moves /= moves.sum(axis=1, keepdims=True)
    leave = leave or (10 ** rng.uniform(-3, -1) if rng.random() < 0.5 else 1)
    return leave * moves + (1 - leave) * np.eye(states)


def general(rng, agents, leave=None):
    """Linear and TD(λ), with shared or independent samples, and a public or a private A."""
    states = int(rng.integers(2, 9))
    size, moves = int(rng.integers(1, min(states, 4) + 1)), random_chain(rng, states, leave)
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


def slow_rewards(rng, agents):
    """A is constant. A slow regime, or a start that is slowly left, shifts the rewards."""
    regimes = random_chain(rng, 3, 10 ** rng.uniform(-4.5, -1.5))
    keys = {}
    if rng.random() < 0.3:
        regimes[1:] = [[0, 0.5, 0.5]] * 2
        keys["start"] = np.repeat([0.5, 0, 0], 2)
    shifts = np.repeat(rng.normal(0, 10 ** rng.uniform(-2, 1), 3), 2)
    rewards = shifts + np.tile([1, -1], 3) * rng.normal(1, 1, (agents, 1))
    moves = np.kron(regimes, np.full((2, 2), 0.5))
    return pushsa.td(moves, rewards, 0.9, features=np.ones((6, 1)), **keys)


def rare_outcomes(rng, agents):
    """One state in 100 to 100,000 costs about as much as all the others pay."""
    states, chance = int(rng.integers(3, 7)), 10 ** rng.uniform(-5, -2)
    moves = np.c_[(1 - chance) * rng.dirichlet(np.ones(states - 1), states), [chance] * states]
    rewards = rng.normal(1, 1, (agents, states))
    rewards[:, -1] = -(10 ** rng.uniform(-2, 0.5)) / chance
    features = np.c_[np.ones(states), rng.normal(size=states)][:, : rng.integers(1, 3)]
    return pushsa.td(moves, rewards, rng.uniform(0, 0.9), features=features)


def _table(features, targets):
    names = [f"x{k}" for k in range(features.shape[1])], [f"y{i}" for i in range(targets.shape[1])]
    return pd.DataFrame(np.c_[features, targets], columns=[*names[0], *names[1]]), *names


def heavy_tails(rng, agents):
    """A regression with lognormal or Cauchy targets, an outlier, or targets that are mostly 0."""
    rows = int(10 ** rng.uniform(3, 5))
    features, targets = rng.normal(size=(rows, 1)), rng.normal(size=(rows, agents))
    match rng.integers(4):
        case 0:
            targets += np.exp(rng.uniform(1, 3) * rng.normal(size=(rows, 1)))
        case 1:
            targets += rng.standard_cauchy((rows, 1))
        case 2:
            targets[0, 0] = rows * 10 ** rng.uniform(-2, 1)
        case _:
            targets[int(10 ** rng.uniform(0, 2.5)) :] = 0
    return pushsa.regression(*_table(features, targets))


def far_starts(rng, agents):
    """θ starts up to 10⁸ from θ*, or θ* lies up to 10⁵ from a start at 0."""
    if rng.random() < 0.6:
        return general(rng, agents) | {"initial": 10 ** rng.uniform(2, 8)}
    features = rng.normal(size=(2_000, 2))
    targets = features[:, :1] + 10 ** rng.uniform(2, 5) + rng.normal(size=(2_000, agents))
    return pushsa.regression(*_table(features, targets))


def high_discounts(rng, agents):
    """Tabular TD(λ) with γ from 0.95 to 0.999."""
    states = int(rng.integers(3, 13))
    moves, rewards = rng.dirichlet(np.ones(states), states), rng.uniform(0, 10, (agents, states))
    discount = 1 - 10 ** rng.uniform(-3, -1.3)
    return pushsa.td(moves, rewards, discount, trace_decay=rng.choice([0, 0, 0.5]))


def bad_conditioning(rng, agents):
    """Powers of the year, a timestamp that barely moves, near twins, or entries in odd units."""
    base, kind = rng.uniform(-1, 1, (2_000, 1)), rng.integers(4)
    if kind == 3:
        problem = pushsa.linear(
            random_chain(rng, 4, 1), rng.normal(-np.eye(3), 0.3, (4, 3, 3)), np.zeros(0)
        )
        units, arrays = 10 ** rng.uniform(-4, 4, 3), problem["file"]
        arrays["A"] *= units[:, None] / units
        arrays["b"] = units * rng.normal(1, 1, (agents, 4, 3))
        return problem
    features = [
        (2000 + 20 * base) ** np.arange(1, rng.integers(3, 6)),
        1.7e9 + base * 10 ** rng.uniform(0, 4),
        base + rng.normal(0, 10 ** rng.uniform(-7, -3), (2_000, 2)),
    ][kind]
    return pushsa.regression(*_table(features, 3 + base + rng.normal(size=(2_000, agents))))


def own_rows(rng, agents):
    """Sites of unequal length, whose features and slopes differ."""
    sites = []
    for rows in (10 ** rng.uniform(1.3, 3, agents)).astype(int):
        features = rng.normal(rng.normal(0, 2, 2), rng.uniform(0.3, 2), (rows, 2))
        targets = features @ rng.normal(2, 1, (2, 1)) + rng.normal(size=(rows, 1))
        sites.append(_table(features, targets)[0])
    return pushsa.regression(sites, ["x0", "x1"], "y0")


def any_network(rng, agents):
    kind = str(rng.choice(NETWORKS))
    if kind == "random":
        return random_arcs(rng.uniform(0.1, 0.7))
    if kind == "periodic":
        return periodic(rng, agents, int(rng.integers(2, 5)))
    return {"kind": kind, "every": int(rng.choice([1, 1, 1, 5]))}


def periodic(rng, agents, period):
    """A one-way ring and some chords, dealt out over the rounds of a period."""
    order = rng.permutation(agents)
    arcs = [*zip(order, np.roll(order, 1), strict=True), *rng.integers(agents, size=(agents, 2))]
    arcs = [(int(source), int(target)) for source, target in arcs]
    return {"function": lambda round: arcs[round % period :: period], "period": period}


def changing_one_way(rng, agents):
    match rng.integers(3):
        case 0:
            return random_arcs(10 ** rng.uniform(-1.7, -0.5))
        case 1:
            return alternating_stars(agents, int(rng.integers(2, 40)))
        case _:
            return periodic(rng, agents, int(rng.integers(4, 40)))


FAMILIES = {
    "general": (general, any_network),
    "slow rewards": (slow_rewards, any_network),
    "rare outcomes": (rare_outcomes, any_network),
    "heavy tails": (heavy_tails, any_network),
    "far starts": (far_starts, any_network),
    "γ up to 0.999": (high_discounts, any_network),
    "bad conditioning": (bad_conditioning, any_network),
    "own rows": (own_rows, any_network),
    "changing one-way graphs": (general, changing_one_way),
}


def random_experiment(family, seed, **keys):
    rng = np.random.default_rng([list(FAMILIES).index(family), seed])
    agents = int(rng.choice([2, 3, 5, 8, 16, 32]))
    problem, network = (draw(rng, agents) for draw in FAMILIES[family])
    algorithm = str(rng.choice(["push-sa", "push-sa", "push-sa", "consensus", "kushner-yin"]))
    arrays = problem.get("file")
    # The agents' own A are stable only in their plain mean.
    is_own = isinstance(arrays, dict) and np.ndim(arrays.get("A")) == 4
    if is_own or family == "changing one-way graphs":
        algorithm = "push-sa"
    return pushsa.experiment(problem, network, ROUNDS, algorithm=algorithm, seed=seed, **keys)
