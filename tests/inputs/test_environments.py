"""Whatever an environment does must be in the table that pushsa solves."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import TransformReward

import pushsa
from tests.support.experiments import setup_of


def limit(environment="FrozenLake-v1", **keys):
    problem = {"kind": "td", "environment": environment, "discount": 0.9, **keys}
    return setup_of(
        {"rounds": 9, "problem": problem, "network": {"kind": "ring", "agents": 2}}
    ).limit


@pytest.mark.parametrize(
    ("environment", "options", "complaint"),
    [
        ("Taxi-v4", {"fickle_passenger": True}, "fickle_passenger` acts only as"),
        ("FrozenLake-v1", {"max_episode_steps": 5}, "max_episode_steps` acts only as"),
        ("FrozenLake-v1", {"is_slippery": "False"}, "Write false"),
        ("FrozenLake-v1", {"success_rate": 1.5}, "a negative probability"),
    ],
)
def test_an_option_that_would_be_lost_is_refused(environment, options, complaint):
    with pytest.raises(pushsa.InputError, match=complaint):
        limit(environment, options=options)


def test_an_environment_must_follow_its_table(monkeypatch):
    def make(cost):
        return TransformReward(FrozenLakeEnv(), lambda reward: reward - cost)

    monkeypatch.setitem(gymnasium.registry, "Toll-v0", EnvSpec("Toll-v0", make))
    np.testing.assert_array_equal(limit("Toll-v0", options={"cost": 0}), limit())
    with pytest.raises(pushsa.InputError, match="not in its transition table"):
        limit("Toll-v0", options={"cost": 0.1})


@pytest.mark.parametrize("index", [True, False])
def test_a_policy_and_features_saved_by_pandas(index):
    rng = np.random.default_rng(0)
    arrays = {"policy_file": rng.choice([1, 2], 16), "features_file": rng.normal(size=(16, 3))}
    for key, array in arrays.items():
        pd.DataFrame(array).to_csv(f"{key}.csv", index=index)
    np.testing.assert_allclose(limit(**{key: f"{key}.csv" for key in arrays}), limit(**arrays))
