"""Every estimator and verb, each as one line of a table. A new one gets its line here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import transportability as tp
from tests.contracts import by_hand, worlds
from transportability.study.choices import Balance, MethodName


@dataclass(frozen=True)
class Waiver:
    """Why a contract holds only to `within` standard errors, for some of a case's values or all."""

    contract: str
    reason: str
    within: float = np.inf
    only: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Case:
    """A call on a world.

    verb      takes the study, the outcome's unit and keywords, and gives its values by label
    exact     those values by hand, where x takes two values and the models are saturated
    unitless  the labels of the values that don't change with the outcome's unit
    """

    world: Callable[[], worlds.World]
    verb: Callable
    keywords: Mapping = field(default_factory=dict)
    exact: Callable | None = None
    waivers: tuple[Waiver, ...] = ()
    unitless: tuple[str, ...] = ()

    def run(self, study, unit=1.0, **keywords):
        """A row for each value, with its standard error and half the width of its interval."""
        found = self.verb(study, unit, **keywords | self.keywords)
        return pd.DataFrame(found.values(), list(found), ["value", "se", "margin"])

    def allowance(self, contract, usual, labels=("",)):
        """For each label, how many standard errors its value may be off."""
        own = [waiver for waiver in self.waivers if waiver.contract == contract]
        return np.array(
            [
                next((w.within for w in own if not w.only or label in w.only), usual)
                for label in labels
            ]
        )


def numbers(effect):
    """An effect, its standard error and its margin, all on the scale of the standard error."""
    link = (
        np.reciprocal if effect.measure == "nnt" else np.log if effect.scale == "log" else np.array
    )
    value, lower, upper = link([effect.estimate, *effect.ci])
    return value, effect.se, abs(upper - lower) / 2


def _each(effects):
    return {str(label): numbers(effect) for label, effect in effects.items()}


def estimate(study, unit, **keywords):
    horizon = {"horizon": 1.5 * unit} if study.event else {}
    return _each({"effect": tp.estimate(study, **keywords, **horizon)})


def compare(study, unit, **keywords):
    return _each(tp.compare(study, **keywords))


def estimate_by(study, unit, **keywords):
    return _each(tp.estimate_by(study, **keywords))


def curve(study, unit, **keywords):
    found = tp.estimate_by(study, "x", **keywords)
    return _each({"effect": found.at(found.values[50])})


def personalize(study, unit, **keywords):
    found = tp.personalize(study, cost=0.6 * unit, **keywords)
    return _each({"average": found.average, "gain": found.gain})


def validate(study, unit, **keywords):
    found = tp.validate(study, **keywords)
    sites, (low, high) = found.to_frame(), found.prediction_interval
    columns = sites.difference, sites.se, sites.upper - sites.difference
    return dict(zip(sites.index, zip(*columns, strict=True), strict=True)) | {
        "new site": (found.target.estimate, (high - low) / 4, (high - low) / 2)
    }


def fuse(study, unit, **keywords):
    effect = tp.fuse(study, **keywords)
    return _each({"effect": effect, **effect.parts})


def sensitivity(study, unit, at, **keywords):
    at = {name: x * unit if name == "modification" else x for name, x in at.items()}
    return _each({"effect": tp.sensitivity(study, **keywords).at(**at)})


def bounds(study, unit, **keywords):
    found = tp.bounds(study, **keywords)
    return {
        "lower": (found.lower, found.se[0], found.lower - found.ci[0]),
        "upper": (found.upper, found.se[1], found.ci[1] - found.upper),
    }


def resample(study, unit, **keywords):
    posterior = tp.resample(study, **keywords)
    return {"effect": (posterior.mean, posterior.sd, np.ptp(posterior.interval) / 2)}


def _simulated(within, *contracts):
    return tuple(Waiver(name, "random draws fall on other rows", within) for name in contracts)


METHODS, BALANCES = get_args(MethodName), get_args(Balance)
_STRATA = (
    Waiver("derivatives", "a row jumps between strata, and the tape has the smooth limit"),
    Waiver("clusters", "more rows are given more strata", 0.2),
    Waiver("se", "up to 30 strata give each unit more leverage than a regression does", 0.06),
)
_RANGE = (Waiver("counts", "TMLE takes extremes that repeat for the outcome's bounds", 1e-3),)


def _estimators():
    for world, method, balance in product((worlds.continuous, worlds.binary), METHODS, BALANCES):
        # These two balances make the same weights here, so they share the worlds out.
        repeats = balance == ("entropy" if world is worlds.continuous else "auto")
        if (balance != "auto") if method == "g_formula" else repeats:
            continue
        as_one = method == "weighting" and balance in ("odds", "pooled")
        waivers = _STRATA * (balance == "strata")
        waivers += _RANGE * (method == "tmle" and world is worlds.continuous)
        exact = by_hand.ipsw if as_one else by_hand.standardised
        yield Case(world, estimate, {"method": method, "balance": balance}, exact, waivers)


def _measures():
    for measure in list(by_hand.LINKS)[1:]:
        exact = partial(by_hand.standardised, measure=measure)
        yield Case(worlds.binary, estimate, {"measure": measure}, exact)


def _designs():
    odds = {"method": "weighting", "balance": "odds"}
    yield Case(worlds.observational, estimate, {}, by_hand.standardised)
    yield Case(worlds.observational, estimate, odds, by_hand.standardised)
    yield Case(worlds.one_sample, estimate, {"on": "treated"}, by_hand.on_the_treated)
    yield Case(worlds.blocked, estimate, {}, by_hand.standardised)
    yield Case(worlds.ratio_metric, estimate, {}, by_hand.per_visit)
    yield Case(worlds.uncovered, estimate, {"overlap": "trim"}, by_hand.trimmed)
    unimputed = Waiver("counts", "counted rows with missing values are refused")
    aids = "weights and clusters also predict dropout, in a model that is off the tape"
    predicting = Waiver("derivatives", aids), Waiver("clusters", aids, 0.1)
    yield Case(worlds.lost_outcomes, estimate, waivers=(unimputed, *predicting))
    apart = Waiver("counts", "counted participants and others are two samples, not one", 0.03)
    yield Case(worlds.nested, estimate, {}, by_hand.nonparticipants, (apart,))
    chosen = Waiver("se", "it allows for having estimated the sources' shares", 0.05)
    yield Case(worlds.two_trials, estimate, waivers=(chosen,))
    for world in (worlds.published, worlds.dose):
        yield Case(world, estimate)


def _other_formulas():
    deep = "rounding reaches the fifth digit through its nested fits"
    rounded = tuple(Waiver(name, deep, 1e-4) for name in ("counts", "order", "units"))
    yield Case(worlds.front_door, estimate, {}, by_hand.front_door, rounded)
    mixed = Waiver("clusters", "any mix of the values of z is valid, and rows decide it", 0.05)
    yield Case(worlds.cells, estimate, waivers=(mixed,))
    yield Case(worlds.monte_carlo, estimate, waivers=_simulated(0.2, "counts", "order", "clusters"))
    for method in ("doubly_robust", "g_formula"):
        yield Case(worlds.local_ratios, estimate, {"method": method}, by_hand.local_ratios)


def _times_to_event():
    for method in METHODS:
        yield Case(worlds.survival, estimate, {"method": method}, unitless=("effect",))
    yield Case(worlds.survival, estimate, {"measure": "rmst"})
    yield Case(worlds.survival, estimate, {"measure": "rmst", "tail": "spline"})
    yield Case(worlds.survival, estimate, {"measure": "hazard_ratio"}, unitless=("effect",))


def _strategies():
    pooled = Waiver("counts", "a basis that is pooled over periods counts a row as one unit", 0.1)
    grace = tp.Strategy(1, when="l == 1", stay=True, grace=1), "natural"
    for keywords in ({}, {"method": "tmle", "contrast": grace}):
        yield Case(worlds.over_time, estimate, keywords, waivers=(pooled,))


def _comparisons():
    wider = Waiver("interval", "the intervals are simultaneous")
    yield Case(worlds.three_arms, compare, {"control": 0}, waivers=(wider,))
    yield Case(worlds.two_targets, compare, {"targets": True})
    yield Case(worlds.continuous, estimate_by, {"by": "g"})
    ends = Waiver("clusters", "the ends, and so the knots, lie two rows in", 0.03)
    doubt = Waiver("se", "the doubt about a jump adds to it", 0.05)
    yield Case(worlds.continuous, curve, waivers=(ends, doubt))


def _fusions():
    inverted = (Waiver("se", "it is what the width of an inverted test implies", only=("effect",)),)
    yield Case(worlds.registry, fuse, {"method": "benchmark"}, by_hand.benchmark)
    yield Case(worlds.registry, fuse, {"method": "elastic"}, waivers=inverted)
    yield Case(worlds.registry, fuse, {"method": "bias_function"}, by_hand.by_the_trial)
    yield Case(worlds.registry, fuse, {"method": "confounding_function"})
    for estimator in (None, "imputation", "control_function"):
        yield Case(worlds.long_term, fuse, {"method": "surrogate", "estimator": estimator})
    yield Case(worlds.external_controls, fuse, {"method": "hybrid_controls"}, waivers=inverted)
    held = "a control variate's coefficient is held fixed"
    fixed = Waiver("derivatives", held, 0.1), Waiver("se", held, 0.04, only=("pooled",))
    yield Case(
        worlds.cases_and_controls, fuse, {"method": "case_control"}, waivers=inverted + fixed
    )
    yield Case(
        worlds.offer, fuse, {"method": "encouragement"}, unitless=("uptake in the trial", "uptake")
    )


def _robustness():
    lopsided = Waiver("interval", "Fieller's interval allows for the error in the divisor", 0.05)
    yield Case(worlds.non_adherence, estimate, {"on": "compliers"}, waivers=(lopsided,))
    shifted = {"variable": "u", "at": {"shift": 0.5, "modification": 2}}
    yield Case(worlds.target_lacks, sensitivity, {"variable": "u", "at": {"target_mean": 0.7}})
    yield Case(worlds.trial_lacks, sensitivity, shifted)
    yield Case(worlds.both_lack, sensitivity, shifted)
    proxy = {"proxy": "p", "variable": "u", "at": {"noise_sd": 1.0}}
    magnified = Waiver("clusters", "so much noise magnifies a variance's n / (n - 1)", 0.03)
    yield Case(worlds.both_lack, sensitivity, proxy, waivers=(magnified,))
    yield Case(worlds.both_lack, sensitivity, {"at": {"r2": 0.5, "correlation": 0.3}})
    yield Case(worlds.uncovered, bounds, {}, by_hand.manski)
    outer = "the interval is around wider ends, whose allowance for bias is held fixed"
    waivers = Waiver("derivatives", outer, 0.1), Waiver("interval", outer)
    yield Case(worlds.switching, bounds, waivers=waivers)


def _posteriors():
    for world, model in product(
        (worlds.continuous, worlds.binary, worlds.small_target), ("linear", "urn")
    ):
        yield Case(
            world, resample, {"model": model}, waivers=_simulated(0.15, "counts", "order", "units")
        )


def _scores():
    waivers = (
        Waiver("counts", "counted rows can't be split into folds, and are refused"),
        Waiver("clusters", "a fold's rule counts rows in pricing a cut", 0.5, only=("gain",)),
        Waiver("streams", "rows and clusters fall in other folds", 1, only=("gain",)),
        Waiver("units", "a rule cuts at round numbers", 0.5, only=("gain",)),
    )
    yield Case(worlds.continuous, personalize, waivers=waivers)
    yield Case(worlds.clinics, validate)


def _label(case):
    said = [str(x) for key, x in case.keywords.items() if key != "at" and x is not None]
    return "-".join([case.verb.__name__, case.world.__name__, *said])


ESTIMATORS = [*_estimators()]
MEASURES = [*_measures()]
POSTERIORS = [*_posteriors()]
ON_THE_TAPE = [
    *ESTIMATORS,
    *MEASURES,
    *_designs(),
    *_other_formulas(),
    *_times_to_event(),
    *_strategies(),
    *_comparisons(),
    *_fusions(),
    *_robustness(),
]
FROM_SCORES = [*_scores()]
CASES = [*ON_THE_TAPE, *FROM_SCORES, *POSTERIORS]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=_label)
