"""Running a user's rule: it gets copies, which it may change, and what it gives back is checked."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from typing import Any

import numpy as np

from pushsa_agent.arrays import Floats, Integers, State
from pushsa_agent.learning.algorithm import Algorithm, Context, DriftAt, Heard, Inbox, Payload
from pushsa_agent.learning.generators import AgentGenerator, PathGenerator
from pushsa_agent.learning.rule import Rule
from pushsa_agent.learning.sources import Words
from pushsa_agent.users_code import shaped

OWN_GENERATOR = "every agent and every seed would draw the same numbers. Draw from `self.rng`"

_BARE = "state"  # the name of an array that has none
_START, _MESSAGE, _COMBINE = range(3)


def defines(rule: Rule, method: str) -> bool:
    return getattr(type(rule), method) is not getattr(Rule, method)


def _named(given: Any) -> dict[str, Any]:
    return (
        {f"{_BARE}_{name}": v for name, v in given.items()}
        if isinstance(given, dict)
        else {_BARE: given}
    )


def _given(arrays: State) -> Any:
    return (
        arrays[_BARE]
        if _BARE in arrays
        else {name[len(_BARE) + 1 :]: v for name, v in arrays.items()}
    )


def _copy(arrays: State) -> Any:
    return (
        arrays[_BARE].copy()
        if _BARE in arrays
        else _given({n: v.copy() for n, v in arrays.items()})
    )


def _like(given: Any, model: State, method: str) -> State:
    """New arrays with the names, shapes and types of the model's."""
    if _BARE in model and not isinstance(given, dict):
        return {_BARE: shaped(given, model[_BARE].shape, method, model[_BARE].dtype)}
    named = _named(given)
    if named.keys() != model.keys():
        wanted = "an array" if _BARE in model else f"a dictionary of {', '.join(_given(model))}"
        raise ValueError(f"`{method}` must return {wanted}")
    return {name: shaped(named[name], v.shape, method, v.dtype) for name, v in model.items()}


class UsersRule(Algorithm):
    def __init__(self, rule: Rule, key: Words) -> None:
        self.stochastic = "row" if rule.stochastic == "row" else "column"
        self.vectorised, self.conserves_weight = rule.vectorised, rule.conserves_weight
        self.has_linear_limit = bool(rule.has_linear_limit)
        self.may_reach_limit = rule.has_linear_limit is not False
        self.is_users = True
        self._step: Any = 0.0
        self._rule, self._key, self._has_message = rule, key, defines(rule, "message")
        self._combines, self._blank, self._is_new = defines(rule, "combine"), Payload(), True

    def bind(self, context: Context) -> None:
        self._agent, self._rng = context.agent, PathGenerator(self._key, context.agent)
        self._own_rng = (
            None if self.vectorised else AgentGenerator(self._key, int(context.agent[0]))
        )
        self._rule.rng = self._own_rng.generator if self._own_rng else self._rng
        self._rule.senders = self._rule.sent = None

    def _set(self, round: int, call: int, paths: Integers | None = None) -> None:
        rule = self._rule
        rule.round = round
        if self._own_rng is None:
            rule.agent = self._agent if paths is None else self._agent[paths]
            self._rng.go_to(round, call, paths)
        elif call != _COMBINE:
            rule.agent = int(self._agent[0])
            self._own_rng.go_to(round, call)

    def init(self, theta: Floats) -> State:
        self._shape = theta.shape
        self._set(0, _START)
        state = {
            name: np.array(v, float) for name, v in _named(self._rule.start(theta.copy())).items()
        }
        self._require_axes(state, "start", is_needed=True)
        return state

    def _require_axes(self, arrays: State, method: str, *, is_needed: bool = False) -> None:
        for name, array in arrays.items():
            if not name.isidentifier() or array.dtype.kind not in "biuf":
                raise ValueError(f"`{method}` must return arrays of numbers, under plain names")
            if (is_needed and not array.ndim) or (
                self.vectorised and array.shape[:1] != self._shape[:1]
            ):
                raise ValueError(
                    f"`{method}` returned the shape {array.shape}; its first axis must be the "
                    f"{self._shape[0]} rows of θ"
                )

    def blank_payload(self, state: State) -> Payload:
        """Found by a trial on a copy of the rule."""
        if not self._blank:
            self._set(0, _MESSAGE)
            with np.errstate(all="ignore"):
                message = deepcopy(self._rule).message(_copy(state), np.zeros_like, 1.0)
            self._blank = {name: np.array(array) for name, array in _named(message).items()}
            self._require_axes(self._blank, "message")
            # One that stands for the state is of floats when it arrives, however it was sent.
            self._arrives_as_floats = _BARE in self._blank.keys() & state.keys() and (
                self._blank[_BARE].shape == state[_BARE].shape
            )
            if self.conserves_weight:
                self._blank = _like(message, state, "message")
        return self._blank

    def send(self, state: State, context: Context) -> tuple[State, Payload]:
        blank, self._drift_calls = self.blank_payload(state), 0
        self._set(context.round, _MESSAGE)
        self._step = context.step if getattr(context.step, "ndim", 0) else float(context.step)
        if not self._has_message:
            self._sent = {name: array.copy() for name, array in state.items()}
            return state, self._sent
        with self._watching():
            message = self._rule.message(_copy(state), self._drift(context.drift), self._step)
        self._sent = _like(message, blank, "message")
        return state, self._sent

    def receive(self, state: State, inbox: Inbox, context: Context) -> State:
        calls_in_message = self._drift_calls
        with self._watching():
            if self._combines:
                for heard in inbox.parts():
                    self._drift_calls = calls_in_message
                    state = self._combine(state, heard, context)
            else:
                self._set(context.round, _COMBINE)
                self._rule.sent, mixed = self._arrived(self._sent), _copy(inbox.weighted_sum())
                new = self._rule.update(
                    _given(state), mixed, self._drift(context.drift), self._step
                )
                state = _like(new, state, "update")
        if self.has_linear_limit and self._drift_calls != 1:
            raise ValueError(
                f"the rule declares `has_linear_limit`, and called `drift` {self._drift_calls} "
                "times in a round. Its estimate needs exactly one call"
            )
        self._is_new = False
        return state

    def _combine(self, state: State, heard: Heard, context: Context) -> State:
        rule, (paths, payloads, weights, senders) = self._rule, heard
        self._set(context.round, _COMBINE, paths)
        own, sent, step, drift = state, self._sent, self._step, context.drift
        if paths is not None:
            assert context.drift_of
            own, sent = ({name: v[paths] for name, v in each.items()} for each in (state, sent))
            step, drift = step if isinstance(step, float) else step[paths], context.drift_of(paths)
        if not self.vectorised:
            weights, senders = weights[:, 0], senders[:, 0]
        elif weights.shape[1] != len(rule.agent):
            weights, senders = (
                weights.repeat(len(rule.agent), 1),
                senders.repeat(len(rule.agent), 1),
            )
        rule.senders, rule.sent = senders.copy(), self._arrived(sent)
        given: Any = weights.copy()
        given = (np.full_like(given, 1 / len(given)), given) if rule.stochastic == "both" else given
        arguments = self._arrived(payloads), given
        new = _like(rule.combine(_given(own), *arguments, self._drift(drift), step), own, "combine")
        if paths is None:
            return new
        for name, array in new.items():
            state[name][paths] = array
        return state

    def _arrived(self, payloads: Payload) -> Any:
        return np.asarray(payloads[_BARE], float) if self._arrives_as_floats else _given(payloads)

    def _drift(self, drift: DriftAt) -> DriftAt:
        def counted(theta: Floats) -> Floats:
            self._drift_calls += 1
            return drift(theta)

        return counted if self.has_linear_limit else drift

    def _watching(self) -> Any:
        return _no_global_draws() if self._is_new else _NOTHING

    def _call(self, method: Callable[[Any], Any], state: State) -> Any:
        self._rule.agent = self._agent if self.vectorised else self._rule.agent
        return method(_copy(state))

    def theta(self, state: State) -> Floats:
        return shaped(self._call(self._rule.theta, state), self._shape, "theta")

    def push_weight(self, state: State) -> Floats:
        weights = np.ravel(self._call(self._rule.push_weight, state))
        return np.broadcast_to(weights, self._shape[:1]).astype(float)


_NOTHING = nullcontext()


@contextmanager
def _no_global_draws() -> Iterator[None]:
    def places() -> tuple[object, ...]:
        _, words, position, *rest = np.random.get_state()
        return np.array(words).tobytes(), position, rest, random.getstate()

    before = places()
    yield
    if places() != before:
        raise ValueError(f"the rule draws from a global generator, so {OWN_GENERATOR}")
