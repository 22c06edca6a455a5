"""Made-up input files of any size. Each function writes them here, and gives the experiment."""

from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

RING = {"kind": "ring"}


def _saved(name, **experiment):
    Path(f"{name}.toml").write_text(tomli_w.dumps(experiment))
    return f"{name}.toml"


def table(rows, size, seed=0):
    """With a target `y` for least squares, and `event` for a logistic fit."""
    rng, columns = np.random.default_rng(seed), [f"x{n}" for n in range(size)]
    found = pd.DataFrame(rng.normal(size=(rows, size)).round(4), columns=columns)
    score = found.to_numpy() @ np.linspace(-1, 1, size) / np.sqrt(size)
    targets = {
        "y": (score + rng.normal(size=rows)).round(4),
        "event": rng.logistic(size=rows) < score,
    }
    return pd.concat([found, pd.DataFrame(targets)], axis=1), columns


def regression(rows, size, sites=5, family="gaussian", **keys):
    name, files = f"{family}-{rows}-{size}", []
    for site in range(sites):
        own, columns = table(rows // sites, size, site)
        files.append(f"{name}-{site}.csv")
        own.to_csv(files[-1], index=False)
    problem = {"kind": "regression", "files": files, "features": columns, "family": family}
    problem["target"] = "y" if family == "gaussian" else "event"
    return _saved(name + "".join(keys), problem=problem, network=RING, **keys)


def td(states, size, rounds):
    """A dense chain, with a sample for each pair of states."""
    rng = np.random.default_rng(0)
    chain, rewards = rng.dirichlet(np.ones(states), states), rng.normal(size=(4, states))
    np.savez(f"td-{states}.npz", P=chain, rewards=rewards, features=rng.normal(size=(states, size)))
    problem = {"kind": "td", "file": f"td-{states}.npz", "discount": 0.9}
    return _saved(f"td-{states}", problem=problem, network=RING, rounds=rounds)


def log(transitions, size=10):
    rng = np.random.default_rng(0)
    features, rewards = rng.normal(size=(transitions + 1, size)), rng.normal(size=(transitions, 4))
    name = f"log-{transitions}"
    np.savez(f"{name}.npz", features=features[:-1], next_features=features[1:], rewards=rewards)
    return _saved(name, problem={"kind": "td", "log": f"{name}.npz", "discount": 0.9}, network=RING)


def _on_edges(name, edges, **keys):
    edges.to_csv(f"{name}.csv", index=False)
    problem = {"kind": "td", "environment": "FrozenLake-v1", "discount": 0.9}
    network = {"file": f"{name}.csv", "directed": False, **keys}
    return _saved(name, problem=problem, network=network, rounds=50_000, step={"size": 0.01})


def rare_edges(last_round):
    edges = pd.DataFrame({"source": [0, 1], "target": [1, 2], "round": [0, last_round]})
    return _on_edges(f"rare-{last_round}", edges)


def trace(nodes, contacts):
    """Random contacts between near neighbours on a circle, 50 to a round."""
    rng = np.random.default_rng(0)
    source = rng.integers(nodes, size=contacts)
    target = (source + rng.integers(1, 10, size=contacts)) % nodes
    edges = pd.DataFrame({"source": source, "target": target, "time": np.arange(contacts)})
    return _on_edges(f"trace-{nodes}", edges, bin=50)
