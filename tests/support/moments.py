"""The jump-linear recursion of the exact error, with dense matrices. None of it is pushsa's."""

import numpy as np
from scipy.linalg import block_diag


def transitions(algorithm, arrays, w, y, step):
    """F(x) for each state x, on z = (θ¹, …, θᴺ, 1); under Push-SA, on θ̃."""
    agents, states, size = arrays["b"].shape
    own = np.broadcast_to(arrays["A"], (agents, states, size, size))
    mix, identity, found = np.kron(w, np.eye(size)), np.eye(agents * size), []
    for x in range(states):
        a, b = block_diag(*own[:, x]), step * arrays["b"][:, x].ravel()
        if algorithm == "consensus":
            linear = (identity + step * a) @ mix
        elif algorithm == "kushner-yin":
            linear = mix + step * a
        else:
            linear, b = mix @ (identity + step * a / y.repeat(size)), mix @ b
        found.append(np.block([[linear, b[:, None]], [np.zeros(len(b)), 1]]))
    return np.array(found)


def errors(algorithm, arrays, start, matrices, steps, initial, limit):
    """After each round: each agent's mean-square error, and the mean of θ − θ* over agents."""
    agents, size = initial.shape
    z, y = np.append(initial, 1), np.ones(agents)
    moments, by_agent, biases = np.multiply.outer(start, np.outer(z, z)), [], []
    for w, step in zip(matrices, steps, strict=True):
        f = transitions(algorithm, arrays, w, y, step)
        moments = np.tensordot(arrays["P"].T, f @ moments @ f.mT, 1)
        y = w @ y if algorithm == "push-sa" else y
        read = np.column_stack([np.diag(1 / y.repeat(size)), -np.tile(limit, agents)])
        total = moments.sum(axis=0)
        by_agent.append((read @ total @ read.T).diagonal().reshape(agents, size).sum(axis=1))
        biases.append((read @ total[-1]).reshape(agents, size).mean(axis=0))
    return np.array(by_agent), np.array(biases)


def spectral_radius(algorithm, arrays, w, y, step):
    """Of the map on the θθᵀ block, for fixed weights."""
    f = transitions(algorithm, arrays, w, y, step)[:, :-1, :-1]
    squares = block_diag(*(np.kron(each, each) for each in f))
    return abs(np.linalg.eigvals(np.kron(arrays["P"].T, np.eye(f[0].size)) @ squares)).max()
