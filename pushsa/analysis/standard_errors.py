"""How far a regression's coefficients would move with other rows from the same source."""

import numpy as np

from pushsa.analysis.setup import Setup
from pushsa_agent.arrays import Floats


def robust_standard_errors(setup: Setup) -> Floats | None:
    """White's HC0, for the target and the weights of rows that the agents' influence gives."""
    equation = setup.equation
    if setup.problem.data != "rows" or setup.limit is None:
        return None
    assert equation and equation.white_model and equation.white_gain is not None
    model, gain = equation.white_model, equation.white_gain
    scores = model.drifts(setup.influence, gain @ equation.white_offset)
    pulls = model.chain.mass(setup.influence)[:, None] * scores @ (equation.basis @ gain).T
    errors: Floats = np.linalg.norm(pulls, axis=0)
    return errors
