"""Where a few followers carry an arm, the variance mustn't hang on their outcomes."""

import numpy as np
import pandas as pd
import pytest

import transportability as tp
from tests.support.cohorts import risky_tails

DIAGRAM = tp.Diagram("{l a y} [varying] a [exposure] y [outcome] l -> {a y} a -> y")
RISK, HEAVY = 0.1, 8


def study(events, copies=1):
    """Half of 4,000 are ill, and eight of those untreated. Of the rest, a tenth have the event."""
    cells = [(0, 0, 1000, 100), (0, 1, 1000, 100), (1, 1, 2000 - HEAVY, 199), (1, 0, HEAVY, events)]
    return tabled(cells, copies)


def tabled(cells, copies=1):
    rows = pd.DataFrame(
        [(ill, a, y, count * copies) for ill, a, size, some in cells
         for y, count in ((1, some), (0, size - some)) if count],
        columns=["l", "a", "y", "count"],
    )  # fmt: skip
    source = tp.Source(rows.assign(t=0, id=rows.index), id="id", time="t", counts="count")
    return tp.Study(DIAGRAM, [source], event="y", options={"models": "saturated"})


@pytest.mark.parametrize("method", ["doubly_robust", "weighting"])
def test_heavy_units_without_events_still_have_a_variance(method):
    effect = tp.estimate(study(events=0), method=method)
    assert effect.means[1] == pytest.approx(RISK / 2)
    # Their residuals alone would leave only the well half's error, which is 0.005.
    assert effect.means_se[1] == pytest.approx(np.sqrt(RISK * (1 - RISK) / HEAVY) / 2, rel=0.5)


def test_in_a_large_sample_it_is_the_sandwich():
    effect = tp.estimate(study(events=4, copies=1000), method="weighting")
    within = (RISK * (1 - RISK) / 1000 + 0.25 / HEAVY) / 4
    between = (0.5 - RISK) ** 2 / 4 / 4000
    assert effect.means_se[1] == pytest.approx(np.sqrt((within + between) / 1000), rel=1e-3)


def test_the_bootstrap_is_moderated_too():
    drawn = tp.estimate(study(events=0), inference="bootstrap", resamples=50)
    assert drawn.se == pytest.approx(tp.estimate(study(events=0)).se, rel=0.1)


@pytest.mark.parametrize("method", ["doubly_robust", "weighting", "tmle"])
@pytest.mark.parametrize("outcome", ["risk", "score"])
def test_heavy_units_keep_a_variance_that_main_effects_miss(outcome, method):
    """Ten untreated stand for one cell in four, and vary far more than any others."""
    diagram = tp.Diagram("a [varying, exposure] y [outcome] {g k} -> {a y} a -> y")
    calm, wild = np.arange(100) < 2, np.arange(10) < 4
    if outcome == "score":
        calm, wild = np.linspace(-1, 1, 100), np.linspace(-5, 5, 10)
    cells = [(g, k, a, np.tile(calm, 2)) for g, k in [(0, 0), (0, 1), (1, 0)] for a in (0, 1)]
    cells += [(1, 1, 0, wild), (1, 1, 1, np.resize(calm, 390))]
    rows = pd.DataFrame(
        [(g, k, a, y * 1) for g, k, a, own in cells for y in own], columns=[*"gkay"]
    )
    source = tp.Source(rows.assign(t=0, id=rows.index), id="id", time="t")
    effect = tp.estimate(tp.Study(diagram, [source]), method=method, models="saturated")
    exact = np.sqrt(wild.var() / 10 + 3 * calm.var() / 200) / 4
    assert effect.means_se[1] == pytest.approx(exact, rel=0.15)


def test_a_curve_far_below_its_standard_error_keeps_limits_that_say_something():
    """No event among eight leaves a risk of up to 0.37, by Clopper and Pearson's interval."""
    cells = [(0, 0, 1000, 100), (0, 1, 100, 10), (1, 1, 20_000, 2000), (1, 0, HEAVY, 0)]
    untreated = tp.estimate(tabled(cells)).curves.to_frame().iloc[1]
    assert 1 - untreated.survival == pytest.approx(RISK * 1100 / 21_108)
    assert 1 - untreated.lower == pytest.approx(0.37, abs=0.1)
    assert 1 - untreated.band_lower == pytest.approx(0.37, abs=0.1)


@pytest.mark.parametrize("keywords", [{}, {"inference": "bootstrap", "resamples": 20}])
def test_strategies_with_the_same_heavy_followers_share_their_error(keywords):
    """The rule never holds, so it is the other strategy in all but name."""
    effect = tp.estimate(study(events=0), contrast=(tp.Strategy(1, when="t > 0"), 0), **keywords)
    assert min(effect.means_se) > 0.025
    assert effect.se == pytest.approx(0, abs=1e-6)


def test_a_few_followers_in_risky_tails_have_the_variance_of_that_risk():
    """A quarter of the units have a risk of 0.4, and about eleven followers stand for them."""
    found = [tp.estimate(risky_tails(np.random.default_rng(seed))) for seed in range(3)]
    least = np.sqrt(0.4 * 0.6 / 11) / 4
    assert np.mean([each.means_se[1] for each in found]) == pytest.approx(least, rel=0.25)
