"""How far a regression's coefficients would move with other rows from the same source."""

import numpy as np

from pushsa.analysis.setting import Setting
from pushsa_agent.arrays import Floats


def robust_standard_errors(setting: Setting) -> Floats | None:
    """White's HC0, for the target and the weights of rows that the agents' influence gives."""
    equation = setting.equation
    if setting.experiment.problem.kind != "regression" or setting.limit is None:
        return None
    assert equation and equation.white_model and equation.white_gain is not None
    model, gain = equation.white_model, equation.white_gain
    scores = model.drifts(setting.influence, gain @ equation.white_offset)
    pulls = model.chain.mass(setting.influence)[:, None] * scores @ (equation.basis @ gain).T
    errors: Floats = np.linalg.norm(pulls, axis=0)
    return errors
