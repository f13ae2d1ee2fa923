"""Outcome regressions by iterated conditional expectation (Bang and Robins 2005, section 3).

The innermost step regresses the response. Each step outside it regresses the fit inside, so the
outermost fit is a function of the population's covariates alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from transportability.estimation.estimand.chain import Step
from transportability.estimation.estimand.question import Case
from transportability.estimation.nuisance.models import Learner
from transportability.estimation.nuisance.stage import Stage
from transportability.fitting.features import Function
from transportability.fitting.links import IDENTITY
from transportability.fitting.model import Model
from transportability.fitting.regression import Regression
from transportability.fitting.rows import Rows
from transportability.fitting.tape import Array, Tracked, Value, group_sums, plain
from transportability.fitting.unseen import unseen_noise
from transportability.fitting.variance import Noise


@dataclass(frozen=True, eq=False)
class Fitted:
    """A step's expectation as a `function` of its covariates, and the `response` that it fits.

    See `Model` for the `enlargement`.
    """

    function: Function
    regressions: tuple[Regression, ...]
    response: Callable[[Rows], Value]
    enlargement: Array | None = None

    def residuals(self, rows: Rows) -> Tracked:
        left = self.response(rows) - self.function(rows.block)
        return left if self.enlargement is None else left * self.enlargement[rows.index]


@dataclass(frozen=True)
class Task:
    """One of a step's regressions, such as one arm's. See `outcome_model` for the flags."""

    rows: Rows
    y: Value
    bounded: bool
    signed: bool = False


@dataclass(frozen=True, eq=False)
class Regressions:
    """What a step has to regress, for each case. `inners` are the fits of the step inside it.

    The chance of its event and the mean of what it `draws` are regressed apart, and multiplied.
    """

    stage: Stage
    cases: Sequence[Case]
    inners: Sequence[Fitted | None]
    draws: bool = True

    def _keys(self, case: Case, inner: Fitted | None) -> list[tuple[object, ...]]:
        stage = self.stage
        own = case.key((*stage.fixed, *stage.step.event))
        return [(own,)] * bool(stage.step.event) + [(own, inner, case.response)] * self.draws

    @cached_property
    def _tasks(self) -> dict[object, Task]:
        step, tasks = self.stage.step, dict[object, Task]()
        for case, inner in zip(self.cases, self.inners, strict=True):
            arm, keys = self.stage.arm(case), self._keys(case, inner)
            if step.event and keys[0] not in tasks:
                tasks[keys[0]] = Task(arm, happened(step, case, arm), bounded=True)
            if self.draws and keys[-1] not in tasks:
                rows, response = arm.having(case.at(step.event)), case.response
                signed = inner is not None and any(r.link is IDENTITY for r in inner.regressions)
                tasks[keys[-1]] = Task(
                    rows,
                    _response(step, case, inner, None, rows),
                    bounded=response is None or response.binary,
                    signed=signed or (response is not None and response.signed),
                )
        return tasks

    @property
    def tasks(self) -> list[Task]:
        """Cases share every regression that they can."""
        return list(self._tasks.values())

    def fit(self, models: Sequence[Model | Learner]) -> list[Fitted]:
        """Each case's fit, given a model for each task."""
        stage, fits = self.stage, dict(zip(self._tasks, map(_fit, models, self.tasks), strict=True))
        chosen, shared = dict(zip(self._tasks, models, strict=True)), dict[object, Fitted]()
        fitted = []
        for case, inner in zip(self.cases, self.inners, strict=True):
            keys = self._keys(case, inner)
            functions, regressions, noises = zip(*(fits[key] for key in keys), strict=True)
            function = functions[0] if len(keys) == 1 else functions[0] * functions[1]
            if not self.draws and inner is not None:
                function = function * inner.function
            fit = Fitted(
                function.setting(case.at(stage.doses)),
                tuple(filter(None, regressions)),
                partial(_response, stage.step, case, inner, noises[-1]),
                model.enlargement if isinstance(model := chosen[keys[0]], Model) else None,
            )
            fitted.append(shared.setdefault((*keys, inner, case.key(stage.doses)), fit))
        return fitted


def regressions_at(
    stages: Sequence[Stage], at: int, cases: Sequence[Case], inners: Sequence[Fitted] | None
) -> Regressions:
    """The regressions of one of a chain's stages. The last has no `inners`."""
    if inners is None:
        return Regressions(stages[at], cases, [None] * len(cases))
    step, inner = stages[at].step, stages[at + 1].step
    draws = not step.event or not set(inner.covariates) <= set(step.covariates)
    return Regressions(stages[at], cases, inners, draws)


def happened(step: Step, case: Case, rows: Rows) -> Array:
    """1 where the step's event is at the case's values."""
    return np.prod([rows[name] == x for name, x in case.at(step.event).items()], axis=0) * 1.0


def _response(
    step: Step, case: Case, inner: Fitted | None, noise: Tracked | None, rows: Rows
) -> Value:
    """What a step averages on its own rows: the next step's function, or the response."""
    values: Value = np.ones(len(rows))
    if inner is not None:
        values = inner.function(rows.block)
    elif case.response is not None:
        values = case.response.read(rows)
        if noise is not None:  # it joins the response itself, so that any weights carry it
            values = noise[rows.index] + values
    return values * happened(step, case, rows) if step.event else values


def _fit(model: Model | Learner, task: Task) -> tuple[Function, Regression | None, Tracked | None]:
    """The fit, and the noise of the sample's rows that its residuals can't show."""
    rows, y = task.rows, task.y
    if isinstance(model, Learner):
        return model.fit(rows, plain(y)), None, None
    if model.remainder and not isinstance(y, Tracked):
        bias = Tracked(np.zeros(1), note=Noise(rows.name, model.remainder, is_bias=True))[0]
        return *model.fit(rows, bias + y), bias + np.zeros(rows.units.size)
    function, regression = model.fit(rows, y)
    if (
        model.prior
        or isinstance(y, Tracked)
        or (noise := unseen_noise(regression, rows, plain(y))) is None
    ):
        return function, regression, None
    return *model.fit(rows, noise + y), group_sums(noise, rows.index, rows.units.size)
