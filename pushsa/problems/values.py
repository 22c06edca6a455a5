"""How good the values of a θ are: the value error, and the projected Bellman error."""

from typing import NamedTuple

import numpy as np
import scipy

from pushsa.measure import Measure
from pushsa.problems.models import RankOneModel, blend
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.learning.tables import RankOneTerms

_UNSEEN = 1e-12


class Values(NamedTuple):
    model: RankOneModel  # of TD
    terms: RankOneTerms  # with no importance ratio in them
    ratio: Floats
    nodes: Integers  # of each sample's state

    def measures(self, influence: Floats) -> dict[str, Measure]:
        """Each state counts by how often the behaviour is in it."""
        chain, terms = self.model.chain, self.terms
        mass = np.bincount(self.nodes, chain.mass(influence), chain.emission.shape[0])
        state = np.zeros(len(mass), int)
        state[self.nodes] = terms.here
        visits = np.bincount(state, mass, len(terms.features))
        left, sizes, right = np.linalg.svd(np.sqrt(visits)[:, None] * terms.features, False)
        is_seen = sizes > _UNSEEN * sizes[0]
        left, sizes, right = left[:, is_seen], sizes[is_seen, None], right[is_seen]

        matrix, offset = self.model.mean(influence)
        found = {"mspbe": Measure(right @ matrix / sizes, -right @ offset / sizes[:, 0])}
        if (true := self._true_values(influence)) is None:
            return found
        mean = np.bincount(state, mass * true, len(visits)) / np.where(visits, visits, 1)
        target = left.T @ (np.sqrt(visits) * mean)
        best = terms.features @ (right.T @ (target / sizes[:, 0]))
        return {
            "value_error": Measure(sizes * right, target, mass @ (true - best[state]) ** 2)
        } | found

    def _true_values(self, influence: Floats) -> Floats | None:
        """Of the target policy, by node. None if it never ends an episode that has no discount."""
        chain, terms = self.model.chain, self.terms
        onward = chain.emission @ chain.arrival(self.ratio * terms.discount)
        try:
            solver = scipy.sparse.linalg.splu(
                scipy.sparse.csc_array(scipy.sparse.eye_array(onward.shape[0]) - onward)
            )
        except RuntimeError:
            return None
        values: Floats = solver.solve(
            chain.emission @ (self.ratio * blend(terms.offsets, influence))
        )
        return values
