"""From `step.gain` to matrices."""

from pushsa.analysis.setup import Setup
from pushsa.inputs.schema import Step
from pushsa_agent.arrays import Floats
from pushsa_agent.errors import InputError, blaming
from pushsa_agent.readers.arrays import origin_of, read_matrix, require_shape


def step_gains(setup: Setup, step: Step) -> list[Floats]:
    """They multiply the drift in turn."""
    if step.gain_kind == "none":
        return []
    if step.gain_kind == "newton":
        if setup.equation is None or setup.equation.white_gain is None:
            raise InputError(
                setup.problem.missing_part
                or '`step.gain` = "newton" needs the mean A, known and invertible. Use "none", or '
                "a file that holds a matrix."
            )
        return setup.equation.newton_factors
    shape = setup.dimension, setup.dimension
    gain = read_matrix(step.gain, "step.gain", shape)
    with blaming(origin_of(step.gain)):
        require_shape(gain, "step.gain", K_K=shape)
    return [gain]
