"""Choosing a step's models: the user's terms or learner, or the penalised basis with its prior."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from transportability.estimation.estimand.question import Case
from transportability.estimation.nuisance.models import (
    BalancedShapes,
    Learner,
    StepModels,
    Treatment,
)
from transportability.estimation.nuisance.outcome import Fitted, Regressions, Task
from transportability.estimation.nuisance.propensity import treated, treatments
from transportability.estimation.nuisance.selection import is_nested
from transportability.estimation.nuisance.stage import Stage
from transportability.estimation.request.methods import Method
from transportability.estimation.results.region import Region
from transportability.estimation.specification.review import Look
from transportability.fitting.basis import Coordinates, Screen, expand
from transportability.fitting.linear import dense
from transportability.fitting.links import IDENTITY, LOGIT, Link
from transportability.fitting.model import Model, outcome_model, propensity_model
from transportability.fitting.regression import prior_for
from transportability.fitting.rows import Rows
from transportability.fitting.score_tests import score_test
from transportability.fitting.tape import Array, plain
from transportability.fitting.terms import Terms
from transportability.formula import Var

_UNEQUAL_ALLOCATION = 1e-3  # the p-value at which a trial gets a treatment model after all


def choose_outcomes(regressions: Regressions) -> tuple[tuple[Model | Learner, ...], list[Fitted]]:
    """A model for each task, and each case's fit of them."""
    stage, tasks, options = regressions.stage, regressions.tasks, regressions.stage.data.options
    covariates, terms = stage.covariates, stage.terms("outcome")
    models: tuple[Model | Learner, ...]
    if options.learns("outcome") and covariates.atoms:
        models = (Learner.of(options, "outcome", covariates.inputs),) * len(tasks)
    elif _has_shrunk_outcome(stage):
        are_arms = sum(len(task.rows) for task in tasks) <= len(stage.among or ())
        arms = [Screen.of(covariates.coordinates, t.rows, plain(t.y)) for t in tasks if are_arms]
        learn = partial(outcome_model, covariates.coordinates, among=stage.among, arms=arms)
        models = tuple(learn(t.rows, plain(t.y), bounded=t.bounded, signed=t.signed) for t in tasks)
    else:
        models = tuple(Model(terms, _link(stage, task)) for task in tasks)
    fitted = regressions.fit(models)
    # A logistic model that separates has no maximum, so all give way to linear ones.
    unpenalised = (each for fit in fitted for each in fit.regressions if each.prior is None)
    if any(each.separated and each.varies for each in unpenalised):
        models = (Model(terms),) * len(tasks)
        fitted = regressions.fit(models)
    return models, fitted


def _has_shrunk_outcome(stage: Stage) -> bool:
    """A time to event has hazard models of its own, and wants only the weights from here."""
    data = stage.data
    return stage.is_shrunk("outcome") and (not data.study.event or data.options.has_learner)


def _link(stage: Stage, task: Task) -> Link:
    """A bounded response gets a logistic model, unless a linear one is the same."""
    y, method, cells = plain(task.y), stage.data.options.estimator, stage.covariates.cells
    if stage.published is not None and stage.terms("outcome") is stage.published.terms:
        is_saturated = cells is not None and stage.published.terms.width >= cells.size
        is_linear = is_saturated or not method.has_outcome_model or not stage.covariates.atoms
    else:
        is_linear = stage.is_saturated("outcome") or not stage.covariates.atoms
    return LOGIT if task.bounded and y.min() >= 0 and y.max() <= 1 and not is_linear else IDENTITY


def choose_shapes(regressions: Regressions, method: Method) -> BalancedShapes | None:
    """Where the basis doesn't stand behind the weights as an outcome model, they balance it.

    Calibration alone balances every shape, as closely as the outcomes make it matter. A selection
    score, or weights that guard a model of the user's, take only those that are clear.
    """
    stage, pool = regressions.stage, regressions.stage.pool
    is_backed = method.has_outcome_model and _has_shrunk_outcome(stage)
    if is_backed or not method.has_weights or not stage.is_shrunk("selection"):
        return None
    arms, y = [(t.rows, plain(t.y)) for t in regressions.tasks], np.full(len(pool), np.nan)
    for rows, values in arms:
        at = np.searchsorted(pool.index, rows.index)
        y[at] = np.nan_to_num(y[at]) + values - rows.shares @ values
    basis = expand(stage.covariates.coordinates, pool.where(seen := ~np.isnan(y)), y[seen])
    priors = [prior_for(rows, basis, values, IDENTITY) for rows, values in arms]
    takes_all = not method.has_outcome_model and not stage.data.options.scores
    if not takes_all and not any(prior.clarity.any() for prior in priors):
        return None
    kept = takes_all | basis.is_main
    ridges = [prior.ridge / np.maximum(prior.clarity, kept + 1e-9) for prior in priors]
    return BalancedShapes(basis, np.min(ridges, axis=0))


def choose_weights(
    step: StepModels,
    cases: Sequence[Case],
    looks: Sequence[Look],
    has_weights: bool,
    with_propensities: bool,
) -> StepModels:
    """The step, with its models of treatment and of joining, and the levels to pass over."""
    stage, joining, unreached = step.stage, {}, dict[int, Sequence[Region]]()
    for look in looks:
        toward, members = look.surveyed.arrival.toward, look.surveyed.arrival.members
        unreached |= dict.fromkeys(members, look.support.unreached)
        if has_weights and is_nested(stage, toward):
            assert isinstance(toward, Rows)
            joined = toward[stage.data.study.sample(toward.name).in_trial or ""]
            joining[members[0]] = _logistic(
                stage, "selection", toward, stage.step.covariates, joined
            )
    propensities = _propensities(stage, cases) if has_weights or with_propensities else {}
    return replace(step, propensities=propensities, joining=joining, unreached=unreached)


def _propensities(stage: Stage, cases: Sequence[Case]) -> dict[Treatment, Model | Learner]:
    """Two levels need one model between them."""
    options, models, seen = stage.data.options, dict[Treatment, Model | Learner](), set[object]()
    for treatment in (each for case in cases for each in treatments(stage, case)):
        if treatment in seen:
            continue
        (rows, y, complement), var = treated(stage, treatment), treatment[0]
        seen.add(treatment)
        before = stage.before(var)
        inputs = stage.covariates.mains.within(before)
        if not _terms(stage, "treatment", before).terms or y.all():
            continue
        if not _needs_model(stage, var, rows, inputs, y):
            continue
        seen.add(complement)
        if options.learns("treatment") and not _is_simple_trial(stage, var):
            models[treatment] = Learner.of(options, "treatment", inputs)
        else:
            models[treatment] = _logistic(stage, "treatment", rows, before, y)
    return models


def _terms(stage: Stage, role: str, names: Sequence[str]) -> Terms:
    """Cells of more covariates than these give way to their main effects."""
    terms = stage.terms(role).within(names)
    return (
        stage.covariates.mains.within(names)
        if stage.is_saturated(role) and not terms.terms
        else terms
    )


def _logistic(stage: Stage, role: str, rows: Rows, names: Sequence[str], y: Array) -> Model:
    if not stage.is_shrunk(role):
        return Model(_terms(stage, role, names), LOGIT)
    if rows.block is stage.pool.block and len(names) == len(stage.covariates.atoms):
        return propensity_model(stage.covariates.coordinates, rows, y)
    return propensity_model(Coordinates.of(rows, [stage.data.variables[n] for n in names]), rows, y)


def _is_simple_trial(stage: Stage, var: Var) -> bool:
    options = stage.data.options
    is_asked = not isinstance(options.models, str) and options.model("treatment") != "auto"
    return stage.is_randomised(var) and not is_asked


def _needs_model(stage: Stage, var: Var, rows: Rows, inputs: Terms, y: Array) -> bool:
    calibrates = stage.data.options.calibrates
    if calibrates and stage.is_saturated("selection"):
        return False  # calibration on cells fixes the weights whatever their start
    if not _is_simple_trial(stage, var):
        return True
    if calibrates:
        return False
    # Selection, or blocks left undeclared, can tie a randomised treatment to the covariates.
    columns, share = dense(rows.block.matrix(inputs)), rows.shares
    statistic, freedom = score_test(rows, (columns - share @ columns)[:, 1:], y - share @ y)
    return bool(freedom and special.chdtrc(freedom, statistic) < _UNEQUAL_ALLOCATION)
