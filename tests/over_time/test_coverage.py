"""Intervals over time must hold the truth 93% to 97% of the time."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import transportability as tp
from tests.over_time.test_doors import PROTOCOL, with_history
from tests.support.cohorts import (
    STRATEGIES,
    Cohort,
    diagram,
    offered_risk,
    offered_study,
    risky_tails,
)
from tests.support.coverage import Performance
from transportability.estimation.over_time import effect as effects

pytestmark = pytest.mark.slow
PAIRS = [("always", "never"), ("rule", "natural"), ("grace", "stay")]
LONG = Cohort(periods=60, habit=3.9, hazard=-5, dropout=-5.5, feedback=0.3)
SKEWED = pytest.mark.xfail(reason="1.96 standard errors hold a very skewed mean 91% of the time")


@pytest.fixture(autouse=True)
def only_the_horizon(monkeypatch):
    monkeypatch.setattr(effects, "_CURVE_POINTS", 1)


class Tally:
    def __init__(self, people=400_000):
        """The truth is that of so many `people`."""
        self.rows, self.refused, self.people = defaultdict(list), 0, people

    def add(self, name, estimate, interval, truth):
        self.rows[name].append((estimate - truth, interval[0] <= truth <= interval[1]))

    def estimate(self, cohort, study, pair, label=None, **options):
        """The effect and each strategy's risk, in the study's target and in its source."""
        contrast, shift = [STRATEGIES[name] for name in pair], len(study.samples) - 1.0
        try:
            found = tp.estimate(study, contrast=contrast, **options)
        except tp.errors.OverlapError:
            self.refused += 1
            return None
        risks = [cohort.risks(each, shift, size=self.people)[-1] for each in contrast]
        name = label or " - ".join(pair)
        self.add(name, found.estimate, found.ci, risks[0] - risks[1])
        if shift:
            truth = np.subtract(*(cohort.risks(s, 0.0, size=self.people)[-1] for s in contrast))
            self.add(f"{name}, in the source", found.in_source, found.in_source_ci, truth)
        for own, mean, se, risk in zip(pair, found.means, found.means_se, risks, strict=True):
            self.add("risks" if label else own, mean, (mean - 1.96 * se, mean + 1.96 * se), risk)
        return found

    def judge(self, label, may_refuse=0):
        found = {name: Performance(0, *np.transpose(rows)) for name, rows in self.rows.items()}
        print("", *(f"| {label} | {name} | {each} |" for name, each in found.items()), sep="\n")
        print(f"{self.refused} refused")
        assert self.refused <= max(may_refuse, sum(map(len, self.rows.values())) / 200)
        for each in found.values():
            noise = 2 * np.sqrt(0.05 * 0.95 / len(each.estimates))
            each.assert_valid(0.93 - noise, 0.97 + noise, bias=0.25 * each.sd)


MODELS = {
    "the default": "auto",
    "wrong weights": tp.Models(treatment="1", selection="1"),
    "wrong outcome": tp.Models(outcome="1"),
}


def suited(cohort, pair):
    """A rule that stops and starts is followed only where doctors tend to do so too."""
    return replace(cohort, habit=1.3, threshold=1.4) if "rule" in pair else cohort


@pytest.mark.parametrize("pair", PAIRS, ids=" - ".join)
@pytest.mark.parametrize("models", MODELS)
def test_each_kind_of_strategy_over_twelve_periods(models, pair):
    cohort, tally = suited(Cohort(), pair), Tally()
    is_close = "grace" in pair or ("rule" in pair and models == "wrong outcome")  # to 97%
    for seed in range(1000 if is_close else 400):
        study = cohort.study(np.random.default_rng([seed, 11]), 3000, shift=1.0)
        tally.estimate(cohort, study, pair, models=MODELS[models])
    tally.judge(models)


def test_sixty_periods():
    tally, fewest = Tally(), []
    for seed in range(250):
        study = LONG.study(np.random.default_rng([seed, 13]), 5000)
        fewest.append(tally.estimate(LONG, study, PAIRS[0]).followers.min())
    tally.judge(f"60 periods, about {np.mean(fewest):.0f} follow to the end")


def test_a_rule_that_few_follow():
    """About 60 do to the end, and the heaviest of them seldom have the event."""
    cohort, tally = suited(Cohort.random(np.random.default_rng(0)), PAIRS[1]), Tally()
    for seed in range(300):
        tally.estimate(cohort, cohort.study(np.random.default_rng([seed, 12]), 3000), PAIRS[1])
    tally.judge("few follow")


@pytest.mark.parametrize(
    ("outcome", "options", "worlds"),
    [
        ("event", {}, 150),
        ("score", {"models": "glm"}, 90),
        pytest.param("cost", {"models": "glm"}, 90, marks=SKEWED),
        ("event", {"models": "glm", "method": "weighting"}, 90),
        ("event", {"models": "glm", "method": "tmle"}, 90),
    ],
    ids=["default", "score", "cost", "weighting", "tmle"],
)
def test_random_worlds(outcome, options, worlds):
    """In about a fifth of them, too few follow a strategy for an answer."""
    tally = Tally(people=100_000)
    for seed in range(worlds):
        rng, pair = np.random.default_rng([seed, 14]), PAIRS[seed % 3]
        cohort = suited(Cohort.random(rng), pair)
        cohort = replace(
            cohort,
            periods=int(rng.integers(5, 15)),
            steer=rng.uniform(-1.2, 1.2),
            habit=cohort.habit + rng.uniform(-0.7, 0.3),
            hazard=rng.uniform(-4.5, -2.3),
            outcome=outcome,
        )
        size = int(np.exp(rng.uniform(np.log(600), np.log(5000))))
        for _ in range(6):
            study = cohort.study(rng, size, shift=seed % 2 * 1.0)
            tally.estimate(cohort, study, pair, "effect", **options)
    tally.judge(f"random worlds, {outcome}, {options}", may_refuse=2 * worlds)


@pytest.mark.xfail(reason="where a handful follow and none has the event, they weigh too little")
def test_risky_tails_in_which_few_follow():
    tally = Tally()
    for seed in range(400):
        try:
            found = tp.estimate(risky_tails(np.random.default_rng([seed, 15])))
        except tp.errors.OverlapError:
            tally.refused += 1
        else:
            tally.add("effect", found.estimate, found.ci, 0)
    tally.judge("risky tails", may_refuse=80)


def test_an_offer_under_the_targets_adherence():
    tally = Tally()
    truth = np.subtract(*(offered_risk(z, 10**6, keenness=0.4, shift=1.0) for z in (1, 0)))
    for seed in range(200):
        study = offered_study(np.random.default_rng([seed, 5]), 1500, keenness=0.4)
        found = tp.estimate(study, models="glm")
        tally.add("effect", found.estimate, found.ci, truth)
    tally.judge("the target's adherence")


def test_nested_trials_and_hazard_ratios_of_no_effect():
    cohort, tally = Cohort(periods=6, hazard=-2.3, benefit=0, feedback=0), Tally()
    protocol = replace(PROTOCOL, nested=True, horizon=2)
    for seed in range(200):
        rows = with_history(cohort.rows(np.random.default_rng([seed, 6]), 1000))
        found = tp.estimate(tp.emulate(protocol, diagram(), rows, id="id", time="t"), models="glm")
        tally.add("nested trials", found.estimate, found.ci, 0)
        study = tp.Study(diagram(), [tp.Source(rows, id="id", time="t")], event="y")
        found = tp.estimate(study, models="glm", measure="hazard_ratio")
        tally.add("log hazard ratio", found.linked, np.log(found.ci), 0)
    tally.judge("no effect")


def test_the_posterior_of_imputing_forwards():
    cohort, tally = Cohort(periods=4, hazard=-2), Tally()
    for seed in range(90):
        contrast = [STRATEGIES[name] for name in PAIRS[seed % 3]]
        study = cohort.study(np.random.default_rng([seed, 7]), 1000)
        found = tp.resample(study, contrast=contrast, draws=60)
        truth = np.subtract(*(cohort.risks(each)[-1] for each in contrast))
        # So few draws give their quantiles poorly.
        tally.add("effect", found.mean, found.mean + np.array([-2.0, 2.0]) * found.sd, truth)
    tally.judge("resample")
