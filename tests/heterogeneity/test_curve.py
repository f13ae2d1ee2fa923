import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import transportability as tp
from tests.heterogeneity.worlds import DESIGNS, World
from transportability.display import of_kind
from transportability.heterogeneity import notes

WORLD = World("trial", shape=1, strength=1, average=0.5, slope=0.4, shift=0.2)


def assert_follows(curve, truth):
    assert (np.abs(curve.estimate - truth) < 4 * curve.se).all()


@pytest.fixture(scope="module")
def study():
    return WORLD.draw(np.random.default_rng(0), 4000)


@pytest.fixture(scope="module")
def curve(study):
    return tp.estimate_by(study, "age")


def test_the_other_covariates_are_averaged_as_in_the_target(curve):
    assert_follows(curve, WORLD.curve(curve.values))
    in_the_trial = 0.5 - 0.1 * (curve.values - 60) / 10
    assert (np.abs(curve.estimate - in_the_trial) > 4 * curve.se).any()
    assert curve.heterogeneity.p_value < 1e-4


def test_one_value_is_what_given_asks_for(study, curve):
    own, asked = curve.at(65), tp.estimate(study.replace(given={"age": 65}))
    assert (own.question, str(own.formula)) == (asked.question, str(asked.formula))
    assert own.estimate == pytest.approx(asked.estimate, abs=2 * own.se)
    assert own.means == pytest.approx(asked.means, abs=3 * max(own.means_se))
    assert own.estimate == pytest.approx(own.means[0] - own.means[1])


def test_the_band_is_around_the_intervals_which_are_those_of_at(curve):
    frame = curve.to_frame()
    assert (frame["band_lower"] < frame["lower"]).all() and (
        frame["upper"] < frame["band_upper"]
    ).all()
    assert curve.at(frame.index[30]).ci == pytest.approx(tuple(frame.iloc[30][["lower", "upper"]]))
    assert json.dumps(curve.to_dict()) and "flat" in str(curve) and "<img" in curve._repr_html_()


@pytest.mark.parametrize("design", DESIGNS[1:])
def test_every_design(design):
    world = World(design, shape=4, strength=0.8, average=0.2, slope=0.3, shift=0.2)
    curve = tp.estimate_by(world.draw(np.random.default_rng(1), 3000), "age", **world.keywords)
    assert_follows(curve, world.curve(curve.values))
    assert curve.heterogeneity.p_value < 0.001


@pytest.mark.parametrize("measure", ["risk_ratio", "odds_ratio"])
def test_a_ratio_is_of_the_two_means(measure):
    world = World("binary", shape=0, strength=0.8, average=0.2, slope=0.3, shift=0.2)
    study = world.draw(np.random.default_rng(2), 3000)
    ratio, difference = (
        tp.estimate_by(study, "age", measure=m).at(66) for m in (measure, "difference")
    )
    one, other = (p / (1 - p) if measure == "odds_ratio" else p for p in ratio.means)
    assert ratio.estimate == pytest.approx(one / other)
    assert ratio.means == pytest.approx(difference.means, abs=0.02)
    slopes = [1 / (p * (1 - p) if measure == "odds_ratio" else p) for p in ratio.means]
    assert ratio.se == pytest.approx(np.hypot(*np.multiply(slopes, ratio.means_se)), rel=0.1)


def test_a_wiggly_curve_gets_more_knots():
    rng = np.random.default_rng(3)
    x, a = rng.random(3000), rng.integers(2, size=3000)
    frame = pd.DataFrame({"x": x, "a": a, "y": a * np.sin(20 * x) + rng.normal(size=3000)})
    diagram = tp.Diagram("a [exposure] y [outcome] S [shift] S -> x {a x} -> y")
    curve = tp.estimate_by(tp.Study(diagram, [tp.Source(frame, randomized="a")]), "x")
    assert_follows(curve, np.sin(20 * curve.values))  # which needs no target at all


@pytest.mark.parametrize("jumps", [((0.5, 3.0),), ((-0.5, 3.0), (0.8, -4.0))])
def test_a_jump_is_followed_and_named(jumps):
    world = replace(WORLD, jumps=jumps)
    curve = tp.estimate_by(world.draw(np.random.default_rng(7), 4000), "age")
    truth, places = world.curve(curve.values), [60 + 10 * place for place, _ in jumps]
    assert ((curve.band_lower <= truth) & (truth <= curve.band_upper)).all()
    (said,) = of_kind(curve.notes, notes.curve_jumps)
    assert said.fields["places"] == pytest.approx(places, abs=0.3)
    for age in places[0] - 0.5, places[0] + 0.5:
        own = curve.at(age)
        assert own.estimate == pytest.approx(world.curve([age])[0], abs=0.6)
        assert own.estimate == pytest.approx(own.means[0] - own.means[1])


def test_a_ratio_jumps_between_two_whole_ages():
    rng = np.random.default_rng(8)
    x, a = rng.integers(40, 90, 20_000), rng.integers(2, size=20_000)
    frame = {"x": x, "a": a, "y": rng.binomial(1, 0.2 + 0.4 * a * (x >= 65))}
    diagram = tp.Diagram("a [exposure] y [outcome] {a x} -> y")
    study = tp.Study(diagram, [tp.Source(frame, randomized="a")])
    curve = tp.estimate_by(study, "x", measure="risk_ratio")
    before, after = (curve.at(age).ci for age in (64, 65))
    assert before[0] < 1 < before[1] < after[0] < 3 < after[1]
    assert curve.band_upper.max() < 20  # even between those ages, where nobody is


def test_a_skewed_number_is_followed_where_its_units_are():
    rng = np.random.default_rng(6)
    x, a = rng.lognormal(0, 1.5, 3000), rng.integers(2, size=3000)
    frame = pd.DataFrame({"x": x, "a": a, "y": a * np.log(x) + rng.normal(size=3000)})
    diagram = tp.Diagram("a [exposure] y [outcome] {a x} -> y")
    curve = tp.estimate_by(tp.Study(diagram, [tp.Source(frame, randomized="a")]), "x")
    assert_follows(curve, np.log(curve.values))


def test_the_curve_stops_where_the_trial_does():
    rng = np.random.default_rng(4)
    study = WORLD.study(WORLD.source(rng, 2000).query("age < 65"), WORLD.target(rng, 2000))
    curve = tp.estimate_by(study, "age")
    assert curve.ends[1] < 65 and "lies beyond" in curve.caveats[0]
    assert_follows(curve, WORLD.curve(curve.values))
    with pytest.raises(tp.errors.OverlapError, match="lies outside"):
        curve.at(70)


def test_the_bootstrap_and_imputation_agree_with_the_plain_curve():
    rng = np.random.default_rng(5)
    source, target = WORLD.source(rng, 500), WORLD.target(rng, 500)
    plain = tp.estimate_by(study := WORLD.study(source, target), "age").at(60)
    resampled = tp.estimate_by(study, "age", inference="bootstrap", resamples=60).at(60)
    assert resampled.se == pytest.approx(plain.se, rel=0.3)
    holed = WORLD.study(source.assign(z=source["z"].mask(source.index % 9 == 0)), target)
    imputed = tp.estimate_by(holed, "age", missing="impute", imputations=3).at(60)
    assert imputed.estimate == pytest.approx(plain.estimate, abs=plain.se)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [({"method": "weighting"}, "doubly_robust"), ({"measure": "nnt"}, "difference")],
)
def test_what_scores_cannot_do_is_refused(study, keywords, words):
    with pytest.raises(tp.errors.StudyError, match=words):
        tp.estimate_by(study, "age", **keywords)


def test_a_number_that_the_treatment_affects_is_refused(study):
    later = study.replace(diagram=tp.Diagram("a [exposure] y [outcome] a -> z -> y age -> y"))
    with pytest.raises(tp.errors.NotIdentifiedError, match="a -> z"):
        tp.estimate_by(later, "z")


@pytest.mark.parametrize("arrows", ["", "age -> z"])
def test_a_published_target_is_asked_for_its_rows(study, arrows):
    diagram = tp.Diagram(f"a [exposure] y [outcome] S [shift] S -> {{age z}} -> y a -> y {arrows}")
    table = tp.Target(tp.Summary(100, means={"age": 60, "z": 0}))
    with pytest.raises(tp.errors.StudyError, match="Give the target's rows"):
        tp.estimate_by(study.replace(diagram=diagram, samples=[study.samples[0], table]), "age")
