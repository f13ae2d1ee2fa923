"""Each run is a new random world. The figures are in docs/validation.md."""

from dataclasses import replace

import numpy as np
import pytest

import transportability as tp
from tests.heterogeneity.worlds import DESIGNS, SHARING, World, sharing_sites, true_gain
from transportability.display import of_kind
from transportability.heterogeneity import notes

pytestmark = pytest.mark.slow
CLOSE = pytest.mark.xfail(reason="the doubt about each jump is taken with the others held fixed")
FAINT = pytest.mark.xfail(reason="these data can seldom tell so low a jump from a slope")
each_design = pytest.mark.parametrize("design", DESIGNS)


def rates(label, run, times):
    """The mean of each thing that `run(rng)` finds, and two standard errors at 5%."""
    found = []
    for seed in range(times):
        try:
            found.append(run(np.random.default_rng([seed, *label.encode()])))
        except tp.errors.OverlapError:
            assert seed + 1 - len(found) <= 1 + times / 50
    means = {name: np.mean([each[name] for each in found]) for name in found[0]}
    print(f"\n| {label} | {len(found)} |", *(f"{name} {x:.1%} |" for name, x in means.items()))
    return means, 2 * np.sqrt(0.05 * 0.95 / times)


@each_design
def test_the_band_holds_the_whole_curve(design):
    def run(rng):
        world = World.random(rng, design)
        curve = tp.estimate_by(world.draw(rng), "age", **world.keywords)
        truth, (low, high) = world.curve(curve.values), curve.at(60).ci
        return {
            "band": ((curve.band_lower <= truth) & (truth <= curve.band_upper)).all(),
            "at 60": low <= world.curve([60])[0] <= high,
        }

    found, noise = rates(f"curve, {design}", run, 500)
    assert all(0.93 - noise <= rate <= 0.97 + noise for rate in found.values())


def test_the_band_of_a_risk_ratio():
    def run(rng):
        world = World.random(rng, rng.choice(["binary", "survival"]))
        curve = tp.estimate_by(world.draw(rng), "age", measure="risk_ratio", **world.keywords)
        truth = world.arm(curve.values, 1) / world.arm(curve.values, 0)
        return {"band": ((curve.band_lower <= truth) & (truth <= curve.band_upper)).all()}

    found, noise = rates("curve, risk ratio", run, 500)
    assert 0.93 - noise <= found["band"] <= 0.97 + noise


@pytest.mark.parametrize("follows", ["logarithm", "value"])
def test_the_band_along_a_skewed_number(follows):
    diagram = tp.Diagram("a [exposure] y [outcome] {a x} -> y")
    truth = (lambda x: np.log(x) / 2) if follows == "logarithm" else (lambda x: x / 4)

    def run(rng):
        x, a = rng.lognormal(0, rng.uniform(0.5, 1.3), 1200), rng.integers(2, size=1200)
        frame = {"x": x, "a": a, "y": np.sqrt(x) + a * truth(x) + rng.normal(size=1200)}
        curve = tp.estimate_by(tp.Study(diagram, [tp.Source(frame, randomized="a")]), "x")
        own = truth(curve.values)
        return {"band": ((curve.band_lower <= own) & (own <= curve.band_upper)).all()}

    found, noise = rates(f"curve, by a skewed number's {follows}", run, 500)
    assert 0.93 - noise <= found["band"] <= 0.97 + noise


@pytest.mark.parametrize(
    ("count", "height", "apart"),
    [
        (1, 3.0, False),
        (2, 3.0, True),
        pytest.param(2, 3.0, False, marks=CLOSE),
        pytest.param(1, 1.0, False, marks=FAINT),
    ],
)
def test_the_band_where_the_effect_jumps(count, height, apart):
    def run(rng):
        places = rng.uniform([-1.2, 0.3], [-0.3, 1.2]) if apart else rng.uniform(-1, 1, count)
        jumps = zip(places, rng.choice([-height, height], count), strict=True)
        design = rng.choice(["trial", "observational", "clusters", "weights"])
        world = replace(World.random(rng, design), jumps=tuple(jumps))
        curve = tp.estimate_by(world.draw(rng, 2000), "age")
        truth = world.curve(curve.values)
        return {"band": ((curve.band_lower <= truth) & (truth <= curve.band_upper)).all()}

    found, noise = rates(f"curve, {count} jumps of {height}", run, 200)
    assert found["band"] >= 0.93 - noise


def test_a_flat_curve_is_seldom_doubted():
    def run(rng):
        world = World.random(rng, rng.choice(DESIGNS), strength=0)
        curve = tp.estimate_by(world.draw(rng), "age", **world.keywords)
        return {
            "alarms": curve.heterogeneity.p_value < 0.05,
            "jumps": bool(of_kind(curve.notes, notes.curve_jumps)),
        }

    found, noise = rates("flat curves", run, 600)
    assert max(found.values()) <= 0.05 + noise


def _personalized(rng, world, budget=None):
    found = tp.personalize(world.draw(rng), better="higher", budget=budget, **world.keywords)
    fresh = world.target(rng, 20_000)
    treated = found.treats(fresh)
    known = ~treated.isna()
    return found, true_gain(world.effect(fresh)[known], treated[known], budget or 1)


def test_noise_earns_no_gain():
    def run(rng):
        world = World.random(rng, rng.choice(DESIGNS), strength=0)
        found, truth = _personalized(rng, world, rng.choice([None, 0.3]))
        low, high = found.gain.ci
        return {"claimed": low > 0, "covered": low - 1e-12 <= truth <= high + 1e-12}

    found, noise = rates("no heterogeneity", run, 600)
    assert found["claimed"] <= 0.05 and found["covered"] >= 0.92 - noise


@each_design
def test_the_interval_holds_the_rules_true_gain(design):
    def run(rng):
        world = World.random(rng, design)
        found, truth = _personalized(rng, world, rng.choice([None, None, 0.3]))
        low, high = found.gain.ci
        return {
            "covered": low - 1e-12 <= truth <= high + 1e-12,
            "claimed": low > 0,
            "calibrated": found.calibration.ok,
        }

    found, noise = rates(f"gain, {design}", run, 300)
    assert found["covered"] >= 0.92 - noise


@pytest.mark.parametrize("between", [0.1, 0.25, 0.6])
def test_eight_sites_predict_a_ninth(between):
    def run(rng):
        world = World.random(rng, rng.choice(DESIGNS))
        source = world.sites(rng, rng.integers(10, 80, 8) * 5, between)
        found = tp.validate(world.study(source, world.target(rng, 2000)), **world.keywords)
        truth = world.effect(world.target(rng, 20_000), rng.normal(0, between)).mean()
        elsewhere = world.effect(
            world.source(rng, 5000, rng.normal(0, 0.4)), rng.normal(0, between)
        )
        (low, high), (least, most) = found.prediction_interval, found.raw_prediction_interval
        return {
            "covered": low <= truth <= high,
            "unknown site": least <= elsewhere.mean() <= most,
            "usual interval": found.target.ci[0] <= truth <= found.target.ci[1],
            "alarms": not found.ok,
        }

    found, noise = rates(f"8 sites, SD {between}", run, 500)
    assert min(found["covered"], found["unknown site"]) >= 0.92 - noise


@each_design
def test_sites_that_agree_raise_few_alarms(design):
    def run(rng):
        world, count = World.random(rng, design), rng.choice([3, 8, 30])
        source = world.sites(rng, rng.integers(6, 12 + 360 // count, count) * 5, 0)
        found = tp.validate(world.study(source, None), **world.keywords)
        return {"alarms": not found.ok, "sites missed": (found.to_frame()["p_value"] < 0.05).mean()}

    found, noise = rates(f"agreeing sites, {design}", run, 1000)
    assert max(found.values()) <= 0.05 + noise


@pytest.mark.parametrize("outcome", ["skewed", "rare", "unequally noisy"])
def test_awkward_outcomes_raise_few_alarms(outcome):
    diagram = tp.Diagram("a [exposure] y [outcome] {a x} -> y")

    def run(rng):
        count = rng.choice([4, 8, 50])
        site = np.repeat(np.arange(count), rng.integers(20, 40 + 2400 // count, count))
        x, a = rng.normal(rng.normal(0, 0.4, count)[site]), rng.binomial(1, 0.6, len(site))
        noise = rng.normal(size=len(site))
        y = {
            "skewed": np.exp(noise + 0.3 * x + 0.3 * a),
            "rare": (noise + 0.3 * x + 0.2 * a > 1.8) * 1,
            "unequally noisy": a * x + noise * rng.lognormal(0, 0.4, count)[site],
        }[outcome]
        frame = {"site": site, "x": x, "a": a, "y": y}
        return {"alarms": not tp.validate(tp.Study(diagram, [tp.Source(frame, randomized="a")])).ok}

    found, noise = rates(f"agreeing sites, {outcome}", run, 500)
    assert found["alarms"] <= 0.06 + noise


def test_many_confounders_raise_few_alarms():
    names = [f"x{at}" for at in range(10)]
    causes = f"{{{' '.join(names)}}} -> {{a y}}"
    diagram = tp.Diagram(f"a [exposure] y [outcome] a -> y {causes}")

    def run(rng):
        count = rng.choice([4, 10, 20])
        site = np.repeat(np.arange(count), rng.integers(30, 30 + 1200 // count, count))
        x = rng.normal(rng.normal(0, 0.3, (count, 10))[site])
        a = (x[:, :3].sum(axis=1) / 3 + rng.logistic(-0.5, size=len(x)) > 0) * 1
        y = x.sum(axis=1) / 3 + a * x[:, 0] / 2 + rng.normal(size=count)[site]
        frame = dict(zip(names, x.T, strict=True)) | {"site": site, "a": a}
        frame["y"] = y + rng.standard_t(6, len(x))
        return {"alarms": not tp.validate(tp.Study(diagram, [tp.Source(frame)]), models="glm").ok}

    found, noise = rates("agreeing sites, ten confounders", run, 1000)
    assert found["alarms"] <= 0.05 + noise


@pytest.mark.parametrize("sharing", SHARING)
def test_sites_that_share_strata_or_clusters(sharing):
    def run(rng):
        sizes = rng.choice([3, 8, 20]), 2 * rng.integers(4, 16), rng.integers(4, 20)
        sd, between, attend = rng.uniform(0, 2), rng.uniform(0.1, 0.6), rng.choice([0.4, 1])
        agree, differ = (
            tp.validate(sharing_sites(rng, sharing, *sizes, sd, apart, attend), models="glm")
            for apart in (0, between)
        )
        sites, (low, high) = agree.to_frame(), differ.prediction_interval
        return {
            "alarms": not agree.ok,
            "own effect": (sites["observed_lower"] * sites["observed_upper"] < 0).mean(),
            "SD": differ.between_sd_ci[0] <= between <= differ.between_sd_ci[1],
            "new site": low <= rng.normal(0, between) <= high,
        }

    found, noise = rates(sharing, run, 400)
    assert found.pop("alarms") <= 0.05 + noise and min(found.values()) >= 0.93 - noise
