"""The effect of one strategy against another, with its curves and all that it has to tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from transportability.data.workers import one_blas_thread
from transportability.display import Note, of_kind
from transportability.errors import Error
from transportability.estimation.effects.events import caution_on_events
from transportability.estimation.inference import Inferred, infer
from transportability.estimation.over_time.baseline import Start, specify_start
from transportability.estimation.over_time.estimators import FittedCourse, Means
from transportability.estimation.over_time.measures import measured
from transportability.estimation.over_time.moderation import moderated
from transportability.estimation.over_time.question import Question, reader
from transportability.estimation.over_time.specification import Cohort, specify_courses
from transportability.estimation.over_time.support import followers
from transportability.estimation.request.options import Options
from transportability.estimation.results import notes, strategy_notes
from transportability.estimation.results.answer import Fit
from transportability.estimation.results.curves import ArmCurves, Curves, Incidence, Limits
from transportability.estimation.results.diagnostics import Diagnostics
from transportability.estimation.results.effect import Effect, summarised
from transportability.estimation.results.measures import MEASURES
from transportability.estimation.results.strategies import StrategyEffect
from transportability.estimation.samples.data import Data
from transportability.estimation.samples.loading import ORIGIN
from transportability.estimation.specification.overlap.dominance import dominance
from transportability.estimation.specification.specified import Specified
from transportability.fitting.bands import simultaneous_margin
from transportability.fitting.links import LOGIT
from transportability.fitting.rows import Rows
from transportability.fitting.tape import Array, Tracked
from transportability.fitting.variance import Spread
from transportability.study import Study, altered

_CURVE_POINTS = 12  # each costs a pass back through all earlier periods, for its variance
_GATES = {
    "treatment": "following the strategy",
    "adherence": "adhering as the target does",
    "recorded": "having the outcome recorded",
    "complete": "having a complete visit",
    "stay": "staying",
}


@dataclass(frozen=True, eq=False)
class _Evaluated:
    """`places` says where each kind of quantity stands among those whose variance is taken."""

    start: Start
    arms: Sequence[Means]
    places: dict[str, list[int]]


@one_blas_thread()
def strategy_effect(study: Study, options: Options) -> StrategyEffect:
    may_shorten = options.horizon is None and not MEASURES[options.measure].needs_horizon
    cohort, fitted = specify_courses(Question.of(study, options), may_shorten=may_shorten)
    inferred = infer(cohort.data, partial(_specify, cohort, fitted))
    effect = _as_effect(cohort, inferred)
    try:
        return replace(effect, intention_to_treat=_intention_to_treat(cohort))
    except Error as error:
        return replace(
            effect, notes=(*effect.notes, strategy_notes.no_intention_to_treat(str(error)))
        )


def _shown(cohort: Cohort) -> Array:
    """The periods at which the curves are given."""
    periods = len(cohort.visits.times)
    return np.unique((np.arange(1, _CURVE_POINTS + 1) * periods - 1) // _CURVE_POINTS)


def _specify(
    cohort: Cohort, fitted: Sequence[FittedCourse], data: Data
) -> Specified[tuple[list[Tracked], _Evaluated]]:
    """The estimates from the observed outcomes, with the variance of the moderated ones."""
    started = specify_start(data, cohort.question, cohort.visits, fitted[0].course.method)
    weighted = started.then(partial(_weighted, cohort.question, fitted))
    arms = weighted.value[1]
    stand_ins = moderated(arms, cohort.modeller, cohort.gates(None))
    observed = _wanted(cohort, arms) if any(stand_ins) else {}

    def evaluate(_: Data, found: tuple[Start, list[Means]]) -> tuple[list[Tracked], _Evaluated]:
        arms = [replace(arm, stand_ins=own) for arm, own in zip(found[1], stand_ins, strict=True)]
        wanted = _wanted(cohort, arms)
        distinct = list(dict.fromkeys(each for own in wanted.values() for each in own))
        places = {kind: list(map(distinct.index, own)) for kind, own in wanted.items()}
        return distinct, _Evaluated(found[0], arms[:2], places)

    specified = weighted.then(evaluate)
    estimates, details = specified.value
    gaps = np.zeros(len(estimates))
    for kind, own in observed.items():
        for at, actual in zip(details.places[kind], own, strict=True):
            gaps[at] = float(actual) - float(estimates[at])
    return specified.then(lambda _, found: (list(map(add, found[0], gaps)), found[1]))


def _weighted(
    question: Question, observed: Sequence[FittedCourse], data: Data, start: Start
) -> tuple[Start, list[Means]]:
    """The two strategies in the target, and then in the source if that is another population."""
    # The observed data's models were fitted for the check of positivity, and serve again.
    fitted = [
        own if own.people is start.people else replace(own, people=start.people) for own in observed
    ]
    abroad, target = fitted, question.plan.target
    if target and question.plan.adherence:
        abroad = [replace(own, adherers=data.rows(target.name)) for own in fitted]
    arms = [own.toward(start.weight) for own in abroad]
    if start.carried or question.plan.adherence:
        arms += [own.toward(start.people.weight) for own in fitted]
    return start, arms


def _wanted(cohort: Cohort, every: Sequence[Means]) -> dict[str, list[Tracked]]:
    question, last = cohort.question, len(cohort.visits.times) - 1
    arms, at_home = every[:2], every[2:]
    effect, means = measured(question, arms, cohort.followed)
    wanted = {"effect": [effect], "means": means}
    if at_home:
        wanted["in_source"] = [measured(question, at_home, cohort.followed)[0]]
    if question.study.event:
        wanted["curves"] = [arm.by(period) for arm in arms for period in _shown(cohort).tolist()]
    if question.study.cause is not None:
        risks = [arm.by(last, 2) for arm in arms]
        wanted["competing"] = [risks[0] - risks[1], *risks]
    return wanted


def _as_effect(cohort: Cohort, inferred: Inferred[_Evaluated]) -> StrategyEffect:
    question, found, visits = cohort.question, inferred.details, cohort.visits
    study, options, method = question.study, question.options, found.arms[0].fitted.course.method
    values, spread, places = inferred.values, inferred.spread, found.places

    def summary(measure: str, at: int, means: Sequence[int] = ()) -> dict[str, Any]:
        own = summarised(measure, values[at], spread.se[at], spread.freedom[at], options.level)
        own |= {"method": method.name, "question": asked.but(measure=measure)}
        if means:
            own |= {
                "means": tuple(values[means].tolist()),
                "means_se": tuple(spread.se[means].tolist()),
            }
        return own

    asked = describe_strategies(cohort, inferred.caveats)
    before = summary(options.measure, places["in_source"][0]) if "in_source" in places else {}
    competing = None
    if rivals := places.get("competing"):
        own = summary("difference", rivals[0], rivals[1:])
        competing = Effect(**own | {"question": own["question"].but(competing=True)})
    following = np.array([followers(g, cohort.people, len(visits.times)) for g in cohort.followed])
    said, (at,) = cohort.remarks, places["effect"]
    return StrategyEffect(
        **summary(options.measure, at, places["means"]),
        in_source=before.get("estimate"),
        in_source_ci=before.get("ci"),
        diagnostics=_diagnostics(cohort, found),
        plan=(*found.start.plan, *_plan(cohort, found.arms)),
        variance_by_sample={n: float(v[0, 0]) for n, v in spread.part([at]).by_sample.items()},
        caveats=tuple(
            dict.fromkeys([*said.caveats, *inferred.caveats, *_caveats(cohort, found.arms)])
        ),
        notes=tuple(dict.fromkeys([*said.notes, *inferred.notes, *_notes(cohort)])),
        assumptions=(*question.plan.assumptions, *_rests_on(cohort, found.arms[0])),
        labels=study.display_names,
        horizon=float(visits.times[-1]),
        curves=_curves(cohort, inferred, following) if study.event else None,
        competing=competing,
        clock=study.label(visits.clock),
        strategies=asked.fields["strategies"],
        times=visits.times,
        followers=following,
    )


def describe_strategies(cohort: Cohort, caveats: Sequence[str]) -> Note:
    question, study = cohort.question, cohort.question.study
    trims = of_kind(caveats, notes.trimmed)
    return strategy_notes.question(
        outcome=study.outcome[0],
        is_event=bool(study.event),
        cause=study.cause,
        measure=question.options.measure,
        clock=cohort.visits.clock,
        horizon=float(cohort.visits.times[-1]),
        strategies=tuple(map(question.describe, question.strategies)),
        given=study.given,
        target=question.plan.target.name if question.plan.target else None,
        labels=study.display_names,
        without=tuple(region for each in trims for region in each.fields["regions"]),
    )


def _curves(cohort: Cohort, inferred: Inferred[_Evaluated], following: Array) -> ArmCurves:
    question, shown, level = cohort.question, _shown(cohort), cohort.question.options.level
    places = np.reshape(inferred.details.places["curves"], (2, -1))
    limits = [
        _limits(inferred.values[at], inferred.spread.part(at), units, level)
        for at, units in zip(places, following[:, shown], strict=True)
    ]
    kind = Curves if question.study.cause is None else Incidence
    treated, control = map(question.describe, question.strategies)
    return kind(
        **kind.columns(limits),
        outcome=question.study.label(cohort.visits.clock),
        arms=(treated, control),
        times=cohort.visits.times[shown],
        at_risk=following[:, shown],
        level=level,
        steps=len(shown) == len(cohort.visits.times),
        population="the trimmed target" if inferred.data.scope.trimmed else "the target",
    )


def _limits(risks: Array, spread: Spread, units: Array, level: float) -> Limits:
    """A risk below its standard error reaches as high as one equal to it, as one event's is.

    Its own logarithm would let it reach nearly 1, and the higher the lower that it was. Before the
    first event, the limit is Clopper and Pearson's for the `units` that follow.
    """
    margins = spread.se, spread.margin(level), simultaneous_margin(spread, level)
    raised = Limits.of(1 - np.maximum(risks, spread.se), *margins)
    exact = np.where(risks > 0, 1, ((1 - level) / 2) ** (1 / np.maximum(units, 1)))
    return Limits.of(1 - risks, *margins)._replace(
        lower=np.minimum(raised.lower, exact), band_lower=np.minimum(raised.band_lower, exact)
    )


def _carriers(arm: Means) -> Rows:
    """The units that follow a strategy until their event or the horizon, with their weights."""
    weight, left = np.zeros(len(arm.fitted.people)), 1.0
    for gate in (gate for gate in arm.fitted.course.gates if gate.kind == "outcome"):
        shares = arm.weighted[gate].shares
        ends = ~gate.passes | (gate is arm.fitted.course.gates[-1])
        weight[gate.units[ends]] = left * shares[ends]
        left *= shares @ gate.passes
    return replace(arm.fitted.people, weight=Tracked(weight)).where(weight > 0)


def _diagnostics(cohort: Cohort, found: _Evaluated) -> Diagnostics:
    people, is_weighted = cohort.people, found.arms[0].fitted.course.method.has_weights
    effective = sum(_carriers(arm).effective_size for arm in found.arms) if is_weighted else np.inf
    seen = found.start.diagnostics or Diagnostics(people.independent, 0, units=people.size)
    seen = replace(seen, effective_n=min(effective, people.independent))
    return seen.of_design([cohort.question.source], weighted=is_weighted)


def _plan(cohort: Cohort, arms: Sequence[Means]) -> Iterator[Fit]:
    question, name = cohort.question, cohort.question.source.name
    for strategy, arm in zip(question.strategies, arms, strict=True):
        course, factor, lines = arm.fitted.course, question.describe(strategy), []
        for each in (each for each in course.propensities if each.form):
            gate = next(iter(each.pool.places))
            when = "pooled over later periods" if gate.period else "in the first period"
            lines.append((f"chance of {_GATES[gate.kind]}, {when}", f"logistic, on {each.form}"))
        balances = course.method.has_weights and not course.method.is_targeted
        how = "balanced on" if balances else f"{course.link.name}, on"
        for gate, model in course.outcomes.items():
            when = "in each later period" if gate.period else "in the first period"
            lines.append((f"outcome, given {_GATES[gate.kind]} {when}", f"{how} {model.form}"))
        yield from (Fit(factor, name, role, model) for role, model in dict.fromkeys(lines))


def _caveats(cohort: Cohort, arms: Sequence[Means]) -> Iterator[str]:
    question, people, events = cohort.question, cohort.people, []
    for strategy, arm in zip(question.strategies, arms, strict=True):
        course = arm.fitted.course
        if course.method.has_weights:
            yield from dominance(_carriers(arm), question.describe(strategy))
        forms = {"outcome": [model.form for model in course.outcomes.values()]}
        forms["treatment"] = [each.form for each in course.propensities if each.form]
        for role, own in forms.items():
            if omitted := sorted({name for form in own for name in form.omitted}):
                yield notes.model_omits(question.options.model(role), omitted)
        ends = [gate for gate in course.gates if gate.kind == "outcome"]
        events.append(sum(people.counts[gate.units] @ course.response(gate, 1) for gate in ends))
    if cohort.link is LOGIT:
        yield from caution_on_events(min(events))


def _notes(cohort: Cohort) -> Iterator[str]:
    question, visits, people = cohort.question, cohort.visits, cohort.people
    natural = cohort.gates(None)
    losses = (g for g in natural if g.kind != "outcome")
    if lost := sum(people.counts[gate.units] @ ~gate.passes for gate in losses):
        yield strategy_notes.censored(question.source.name, float(lost), people.size)
    histories = question.plan.outcome | question.plan.transition | question.plan.treatment
    if histories.whole and question.options.models != "saturated" and len(visits.times) > 4:
        yield strategy_notes.summarised_history(histories.whole)
    if None in question.strategies and question.study.event:
        crude = cohort.natural_mean(for_dropout=False)
        yield strategy_notes.as_observed(question.source.name, float(crude))
    if MEASURES[question.options.measure].of_curves == "hazard":
        yield strategy_notes.average_hazard_ratio()
    used = {question.source, question.plan.target}
    for sample in (s for s in question.study.samples if s not in used):
        yield notes.left_out(sample.name, None, is_target=sample.is_target)


def _rests_on(cohort: Cohort, arm: Means) -> Iterator[str]:
    study, target = cohort.question.study, cohort.question.plan.target
    method = arm.fitted.course.method
    if not method.is_doubly_robust:
        yield notes.right_form(method.name)
    if target and target.summary:
        yield notes.moments_suffice(target.name)
    if study.event and study.cause is not None:
        yield notes.competing_events(study.event, study.cause)


def _intention_to_treat(cohort: Cohort) -> Effect | None:
    """In a trial, the effect of the two arms whose units mostly follow the two strategies."""
    question, source = cohort.question, cohort.question.source
    offers = [name for name in source.randomized if name not in question.study.diagram.varying]
    if not question.is_sustained or len(offers) != 1 or None in question.strategies:
        return None
    (offer,) = offers
    data = reader(question.study, question.options, {source.name: offers})
    arm = data.load(source.name)[offer][cohort.visits.origin[cohort.people[ORIGIN]]]
    levels, arm = np.unique(arm, return_inverse=True)
    kept_to = np.array(
        [np.bincount(arm[g[-1].units], minlength=len(levels)) for g in cohort.followed]
    )
    lean = kept_to[0] / kept_to[0].sum() - kept_to[1] / kept_to[1].sum()
    if len(levels) < 2 or not lean.any():
        return None
    contrast = tuple(
        data.variables[offer].label(levels[at]) for at in (lean.argmax(), lean.argmin())
    )
    horizon = float(cohort.visits.times[-1])
    # A formula for the treatment's history needn't suit the offer's.
    models = "auto" if question.options.model_formulas else question.options.models
    options = replace(question.options, contrast=contrast, horizon=horizon, models=models)
    return strategy_effect(altered(question.study, treatment=(offer,)), options)
