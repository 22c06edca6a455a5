"""Building an experiment from Python objects. The keys are those of the TOML file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from pushsa.experiments.loading import load_experiment
from pushsa.experiments.schema import Experiment
from pushsa.problems.custom import CustomProblem
from pushsa.problems.stream import Reward, Transition

Keys = dict[str, Any]


def experiment(problem: Keys | CustomProblem, network: Any, rounds: int, **keys: Any) -> Experiment:
    """Check and bundle an experiment.

    `network` is a built-in kind such as "ring", a file, a NetworkX graph, a data frame of edges,
    a function from the round to its arcs, or the keys of [network]. Further keywords are top-level
    keys or tables, such as replicas=100 or step={"size": 0.1}; `algorithm` may be a name or a Rule.
    """
    if isinstance(problem, CustomProblem):
        instance = problem
        problem = {"kind": "python", "factory": lambda: instance}
    if isinstance(network, str) and not Path(network).suffix:
        network = {"kind": network}
    elif not isinstance(network, Mapping):
        network = {"function" if callable(network) else "file": network}
    if isinstance(keys.get("algorithm"), str | type):
        keys["algorithm"] = {"name": keys["algorithm"]}
    if "agents" in keys:
        network = {**network, "agents": keys.pop("agents")}
    return load_experiment({"problem": problem, "network": network, "rounds": rounds, **keys})


def linear(
    P: ArrayLike,
    A: ArrayLike,
    b: ArrayLike,
    *,
    start: ArrayLike | None = None,
    replay: ArrayLike | None = None,
    **keys: Any,
) -> Keys:
    """P is (S, S), A is (S, K, K) or (N, S, K, K), and b is (N, S, K)."""
    return {"kind": "linear", "file": _given(P=P, A=A, b=b, start=start, replay=replay), **keys}


def td(
    P: ArrayLike,
    rewards: ArrayLike,
    discount: float,
    *,
    features: ArrayLike | None = None,
    start: ArrayLike | None = None,
    terminal: ArrayLike | None = None,
    **keys: Any,
) -> Keys:
    """P is (S, S), rewards are (N, S) or (N, S, S), and features are (S, K)."""
    arrays = _given(P=P, rewards=rewards, features=features, start=start, terminal=terminal)
    return {"kind": "td", "file": arrays, "discount": discount, **keys}


def regression(
    data: Any, features: Sequence[str], targets: str | Sequence[str], **keys: Any
) -> Keys:
    """One table with a target for each agent, or a list of tables and their one target."""
    if isinstance(data, list | tuple):
        return {
            "kind": "regression",
            "files": data,
            "features": features,
            "target": targets,
            **keys,
        }
    return {"kind": "regression", "file": data, "features": features, "targets": targets, **keys}


def stream(
    source: Callable[[], Iterable[Transition]],
    reward: Reward,
    features: int,
    discount: float,
    **keys: Any,
) -> Keys:
    """TD on the transitions that `source()` yields; `reward(agent, transition)` is private."""
    functions = {"source": source, "reward": reward}
    return {"kind": "stream", **functions, "features": features, "discount": discount, **keys}


def _given(**arrays: ArrayLike | None) -> dict[str, ArrayLike]:
    return {name: array for name, array in arrays.items() if array is not None}
