"""The paper's equations with dense matrices and plain loops. It shares no code with pushsa."""

import numpy as np


def adjacency(agents, arcs):
    """Entry (i, j) is 1 if j sends to i."""
    matrix = np.eye(agents)
    for source, target in arcs:
        matrix[target, source] = 1
    return matrix


def uniform_weights(algorithm, agents, arcs):
    matrix = adjacency(agents, arcs)
    return matrix / matrix.sum(axis=0 if algorithm == "push-sa" else 1, keepdims=True)


def trajectory(algorithm, matrices, drift, steps, theta):
    """θ and y after each round. drift(t, i, θ) is A(X_t) θ + b^i(X_t)."""
    agents = range(len(theta))
    tilde, y, thetas, ys = theta.copy(), np.ones(len(theta)), [], []
    for t, (w, step) in enumerate(zip(matrices, steps, strict=True)):
        if algorithm == "consensus":
            mixed = w @ theta
            theta = np.array([mixed[i] + step * drift(t, i, mixed[i]) for i in agents])
        elif algorithm == "kushner-yin":
            theta = w @ theta + step * np.array([drift(t, i, theta[i]) for i in agents])
        else:
            tilde = w @ (tilde + step * np.array([drift(t, j, theta[j]) for j in agents]))
            y = w @ y
            theta = tilde / y[:, None]
        thetas.append(theta)
        ys.append(y)
    return np.array(thetas), np.array(ys)


def stationary(matrix):
    values, vectors = np.linalg.eig(matrix.T)
    law = vectors[:, np.argmin(abs(values - 1))].real
    return law / law.sum()


def random_arrays(rng, agents, states=3, size=2, rounds=None):
    arrays = {
        "P": rng.dirichlet(np.ones(states), states),
        "A": 0.3 * rng.normal(size=(states, size, size)) / np.sqrt(size) - np.eye(size),
        "b": rng.normal(size=(agents, states, size)),
    }
    return arrays | ({"replay": rng.integers(states, size=rounds)} if rounds else {})


def random_period(rng, agents, length):
    """Directed graphs that are strongly connected only together."""
    graphs = [[] for _ in range(length)]
    ring = rng.permutation(agents).tolist()
    for source, target in zip(ring, ring[1:] + ring[:1], strict=True):
        graphs[rng.integers(length)].append((source, target))
    for graph in graphs:
        graph += [tuple(pair) for pair in rng.integers(agents, size=(agents // 2 + 1, 2)).tolist()]
    return graphs


def edge_table(graphs):
    rows = (f"{a},{b},{t}\n" for t, graph in enumerate(graphs) for a, b in graph)
    return "source,target,round\n" + "".join(rows)


def mixing_time(arrays, tolerance):
    """The first t ≥ 1 at which the means of A and of each b, given any X₀, are that near."""
    away = np.eye(len(arrays["P"])) - stationary(arrays["P"])
    for t in range(1, 1000):
        away = away @ (arrays["P"] - stationary(arrays["P"]))
        matrices = np.linalg.norm(np.tensordot(away, arrays["A"], 1), 2, axis=(1, 2))
        if max(matrices.max(), np.linalg.norm(away @ arrays["b"], axis=2).max()) <= tolerance:
            return t
    raise AssertionError("the chain does not mix")
