"""Data for fits and for online tuning, and their answers by other means."""

from itertools import pairwise

import numpy as np
import statsmodels.api as sm


def cut(table, sites):
    """Into parts of unequal length."""
    ends = (len(table) * np.linspace(0, 1, sites + 1) ** 1.5).astype(int)
    return [table[first:end] for first, end in pairwise(ends)]


def pooled_fit(table, features, target, family="gaussian"):
    """The coefficients, and their HC0 standard errors."""
    table = table[[*features, target]].dropna().astype(float)
    data = table[target].to_numpy(), np.c_[np.ones(len(table)), table[features]]
    if family == "gaussian":
        found = sm.OLS(*data).fit(cov_type="HC0")
    else:
        kind = getattr(sm.families, family.capitalize())()
        found = sm.GLM(*data, kind).fit(cov_type="HC0", tol=1e-13)
    return found.params, found.bse


def random_log(rng, steps, agents=1):
    """A walk on five states, with three features."""
    features = np.random.default_rng(9).normal(size=(5, 3)) + np.array([1, 0, 0])
    terminated, truncated = rng.random((2, steps)) < [[0.05], [0.03]]
    there, fresh = rng.integers(5, size=(2, steps))
    here = np.where(np.roll(terminated | truncated, 1), fresh, np.roll(there, 1))
    return {
        "features": features[here],
        "next_features": features[there],
        "rewards": here[:, None] + rng.normal(size=(steps, agents)),
        "terminated": terminated,
        "truncated": truncated,
        "ratio": rng.choice([0.5, 1, 1.5], steps),
    }


def lstd(logs, discount, trace_decay):
    """Of the mean reward, one transition at a time. The shortest solution, if there are many."""
    size = logs[0]["features"].shape[1]
    matrix, offset = np.zeros((size, size)), np.zeros(size)
    for log in logs:
        trace, ratios = np.zeros(size), log.get("ratio", np.ones(len(log["rewards"])))
        rewards = np.reshape(log["rewards"], (len(ratios), -1)).mean(axis=1)
        traces = np.empty(log["features"].shape)
        for t, here in enumerate(log["features"]):
            traces[t] = trace = ratios[t] * (discount * trace_decay * trace + here)
            trace = trace * (not (log["terminated"][t] or log["truncated"][t]))
        ahead = discount * log["next_features"] * (log["terminated"] == 0)[:, None]
        matrix += traces.T @ (log["features"] - ahead)
        offset += traces.T @ rewards
    return np.linalg.lstsq(matrix, offset, rcond=1e-11)[0]
