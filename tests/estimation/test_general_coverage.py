"""Bias, coverage and double robustness of formulas that aren't adjustments."""

import numpy as np
import pytest

import transportability as tp
from tests.estimation import general_designs as designs
from tests.estimation.general_designs import TRUTHS
from tests.estimation.test_general_discrete import FRONT_DOOR, NAPKIN, model_of, observed
from tests.support.coverage import expecting, repeat

pytestmark = pytest.mark.slow

# For each design: wrong terms for the regressions, and the right ones for the weights.
MODELS = {
    designs.post_treatment: ("I(c**2) + I(z**2)", "c * z + I(c**2) + I(z**2)"),
    designs.front_door: ("I(c**2) + I(z**2)", "c + z"),
    designs.two_sources: ("I(c**2) + I(z**2)", "c + z"),
    designs.napkin: ("I(w**2) + I(z**2)", "w * z + I(w**2) + I(z**2)"),
    designs.two_periods: ("I(c**2) + I(z**2)", "c + z"),
}


def named(design):
    return design.__name__


def performance(design, label, times=1000, **options):
    def run(rng):
        return tp.estimate(design(rng), **options)

    return repeat(f"{design.__name__}, {label}", run, TRUTHS[design], times=times)


def assert_survives(design, label, models, alone):
    """The default is unbiased where the method with only the wrong models isn't."""
    # Without right weights, the overlap check sees the wrong population.
    options = {"models": models, "overlap": "extrapolate"}
    performance(design, label, 500, **options).assert_unbiased()
    result = performance(design, f"{alone} alone", 100, method=alone, **options)
    assert abs(result.mean - result.truth) > 6 * result.sd / np.sqrt(len(result.estimates))


_TOO_WIDE = dict.fromkeys(
    [designs.dosed_front_door, designs.dosed_napkin],
    "over 99%: it allows for a faint curve that the dose lacks",
)
RUNS = {designs.napkin: 3000}  # its coverage is too near the band's edge for 1,000 to place it


@pytest.mark.parametrize("design", expecting(TRUTHS, _TOO_WIDE), ids=named)
def test_the_default_is_unbiased_and_covers(design):
    performance(design, "default", RUNS.get(design, 1000)).assert_valid()


def test_a_doses_interval_allows_for_a_wave_too_faint_to_see():
    def run(rng):
        return tp.estimate(designs.dosed_front_door(rng, wave=0.06))

    assert 0.93 <= repeat("a faint wave", run, 1 + 2 * 0.06 * np.sin(2)).coverage <= 0.97


@pytest.mark.parametrize("diagram", [FRONT_DOOR, NAPKIN], ids=["front door", "napkin"])
def test_cell_counts_are_unbiased_and_cover(diagram):
    model = model_of(diagram, levels={"z": 3, "w": 3})

    def run(rng):
        return tp.estimate(observed(diagram, model.rows("target", 1000, rng)))

    repeat(diagram, run, model.mean(1) - model.mean(0)).assert_valid()


@pytest.mark.parametrize("design", MODELS, ids=named)
def test_right_weights_make_up_for_wrong_regressions(design):
    wrong, right = MODELS[design]
    models = tp.Models(outcome=wrong, selection=right, treatment="glm")
    assert_survives(design, "regressions wrong", models, alone="g_formula")


@pytest.mark.parametrize("design", MODELS, ids=named)
def test_right_regressions_make_up_for_wrong_weights(design):
    models = tp.Models(selection="1", treatment="1")
    assert_survives(design, "weights wrong", models, alone="weighting")


@pytest.mark.parametrize("design", [designs.napkin, designs.dosed_napkin], ids=named)
def test_the_bootstrap_agrees(design):
    study = design(np.random.default_rng(0))
    resampled = tp.estimate(study, inference="bootstrap", resamples=200)
    assert resampled.se == pytest.approx(tp.estimate(study).se, rel=0.15)
