"""The default model as a whole: no cliffs, no part for the design, and its coverage."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import transportability as tp
from tests.support.coverage import repeat
from tests.support.scenarios import coin, columns, transport
from tests.support.worlds import World
from transportability.errors import OverlapError
from transportability.estimation.effects.contrasts import specify_contrasts
from transportability.estimation.estimand.question import arms
from transportability.estimation.request.preparation import plan_formulas
from transportability.estimation.samples.data import Data
from transportability.fitting.basis.pursuit import LinearFit, pursued
from transportability.fitting.tape import derivatives


def people(rng, size, shift=0.0):
    return pd.DataFrame(
        {
            "x": rng.normal(shift, 1 - shift, size),
            "skewed": rng.lognormal(shift, 0.7, size),
            "code": rng.binomial(11, 0.5 + shift / 5, size),
            "flag": coin(rng, size, 0.3 + shift / 2),
        }
    )


def faint_trial(rng, size, names):
    """Shapes near the edge of what a test would find, where choosing terms would jump most."""
    rows, a = people(rng, size), np.arange(size) % 2
    effect = 2 * size**-0.5 * (rows.x**2 + 2 * (rows.code % 2) + rows.x * rows.flag)
    rows = rows[names].assign(a=a, y=rows.x + a * effect + rng.normal(size=size))
    return rows, people(rng, 1500, 0.3)[names]


def estimate(trial, target, **source):
    return tp.estimate(transport(trial, target, source=source), overlap="extrapolate")


@pytest.mark.parametrize("seed", range(6))
def test_no_row_tips_the_model(seed):
    """A row moves a mean by about SE / √n times its residual and its weight, each seldom 3."""
    rng = np.random.default_rng(seed)
    names = [["x"], ["code"], ["code", "flag"], ["x", "skewed", "code", "flag"]][seed % 4]
    first = rng.integers(100, 600)
    trial, target = faint_trial(rng, first + 25, names)
    effects = [estimate(trial[:size], target) for size in range(first, len(trial))]
    steps = np.abs(np.diff([effect.estimate for effect in effects]))
    assert steps.max() < 9 * effects[0].se / np.sqrt(first)
    assert np.abs(np.diff(np.log([effect.se for effect in effects]))).max() < 0.1


@pytest.mark.parametrize("values", [2, 12, 20, 50])
def test_one_more_distinct_value_is_only_one_more_row(values):
    rng = np.random.default_rng(values)
    code, a = rng.integers(values, size=3000), np.arange(3000) % 2
    trial = pd.DataFrame({"code": code, "a": a, "y": 0.2 * a * (code % 2) + rng.normal(size=3000)})
    target = {"code": np.r_[code, code[code % 2 == 1]]}
    more = pd.concat([trial, pd.DataFrame({"code": [values], "a": 1, "y": 0.0})])
    before, after = estimate(trial, target), estimate(more, target)
    assert abs(after.estimate - before.estimate) < 3 * before.se / np.sqrt(3000)


def cohort(rows, **design):
    names = " ".join(rows.columns.drop(["a", "y", *design.values()]))
    diagram = tp.Diagram(f"a [exposure] y [outcome] a -> y {{{names}}} -> {{a y}}")
    return tp.estimate(tp.Study(diagram, [tp.Target(rows, **design)]), overlap="extrapolate")


@pytest.mark.parametrize("seed", range(3))
def test_no_row_tips_a_cohort(seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(600, 5))).add_prefix("x")
    shape = 0.6 * (x.x0 + x.x1 - x.x2 > 0.5)
    rows = x.assign(a=coin(rng, 600, expit(shape - 0.3)), y=rng.normal(shape + x.x3 / 2))
    effects = [cohort(rows[:size]) for size in range(590, 600)]
    assert np.abs(np.diff([e.estimate for e in effects])).max() < 9 * effects[0].se / np.sqrt(590)


def test_faint_products_that_confound_leave_no_bias():
    """There are too many to fit each, and shrinking them apart leaves four standard errors."""
    rng, scores = np.random.default_rng(0), []
    form = np.triu(rng.normal(size=(30, 30)), 1) / np.sqrt(435)
    for _ in range(4):
        x = rng.normal(size=(2000, 30))
        shape = (x @ form * x).sum(axis=1)
        rows = pd.DataFrame(x).add_prefix("x").assign(a=coin(rng, 2000, expit(0.7 * shape)))
        effect = cohort(rows.assign(y=rng.normal(0.5 * shape)))
        scores.append(effect.estimate / effect.se)
    assert abs(np.mean(scores)) < 3 / np.sqrt(len(scores))


def test_one_strong_product_among_hundreds_leaves_no_bias():
    """It is spread over a label's levels. With only its share of the prior, 1.2 SEs are left."""
    world, rng = World(2235), np.random.default_rng(0)
    assert str(world) == "cohort, count, 560 rows, 27 covariates, product"
    truth, effects = world.effect(100_000), [tp.estimate(world.study(rng)) for _ in range(12)]
    assert abs(np.mean([(e.estimate - truth) / e.se for e in effects])) < 2.5 / np.sqrt(12)


def test_only_shapes_that_could_confound_widen_the_interval():
    """The same rows as a trial and as a cohort. Well-filled cells leave no shape unseen."""

    def widening(covariates):
        rows = covariates.assign(a=coin(rng, 300), y=rng.normal(size=300))
        names = " ".join(covariates)
        diagram = tp.Diagram(f"a [exposure] y [outcome] S [shift] S -> {{{names}}} -> y a -> y")
        trial = tp.Study(diagram, [tp.Source(rows, randomized="a"), tp.Target(covariates)])
        return cohort(rows).se / tp.estimate(trial).se

    rng = np.random.default_rng(0)
    assert 1.07 < widening(pd.DataFrame(rng.normal(size=(300, 10))).add_prefix("x")) < 1.4
    assert widening(pd.DataFrame({"x": coin(rng, 300)})) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("height", [0, 1])
def test_a_score_turns_toward_a_threshold_and_not_toward_noise(height):
    """Among 40 covariates, some threshold always fits a treatment and an outcome by chance."""
    for seed in range(5):
        rng = np.random.default_rng(seed)
        lines = np.vstack([np.ones(1500), rng.normal(size=(40, 1500))])
        step = height * (lines[1:6].sum(axis=0) > 0)
        responses = coin(rng, (2, 1500), expit(3 * (step - height / 2) + lines[6] / 2))
        fits = [LinearFit.of(lines, np.ones(1500), y) for y in responses]
        found = pursued(fits, fits[0].slopes[None])[0] @ lines
        wanted = lines[1:6].sum(axis=0) if height else fits[0].slopes @ lines
        assert np.corrcoef(found, wanted)[0, 1] > 0.98


@pytest.mark.parametrize("clusters", [6, 19, 20, 50, 300])
def test_clusters_change_the_variance_and_not_the_fit(clusters):
    rng = np.random.default_rng(clusters)
    trial, target = faint_trial(rng, 1500, ["x", "skewed", "code", "flag"])
    plain = estimate(trial, target)
    clustered = estimate(
        trial.assign(site=rng.integers(clusters, size=1500)), target, cluster="site"
    )
    assert clustered.estimate == pytest.approx(plain.estimate, abs=0.02 * plain.se)
    assert clustered.se != pytest.approx(plain.se, rel=1e-3)


def test_clusters_leave_a_wide_cohort_its_products():
    rng = np.random.default_rng(0)
    x, form = rng.normal(size=(1500, 30)), np.triu(rng.normal(size=(30, 30)), 1) / np.sqrt(435)
    shape = (x @ form * x).sum(axis=1)
    rows = pd.DataFrame(x).add_prefix("x").assign(a=coin(rng, 1500, expit(0.7 * shape)))
    plain = cohort(rows := rows.assign(y=rng.normal(0.5 * shape)))
    clustered = cohort(rows.assign(site=rng.integers(30, size=1500)), cluster="site")
    assert clustered.estimate == pytest.approx(plain.estimate, abs=0.02 * plain.se)


def test_well_filled_cells_stay_exact_beside_a_thin_one():
    rng = np.random.default_rng(0)
    trial = pd.DataFrame({"u": coin(rng, 800), "v": coin(rng, 800), "a": np.arange(800) % 2})
    trial = pd.concat([trial, pd.DataFrame({"u": [2], "v": 0, "a": 1})])
    trial["y"] = 0.3 * trial.a * trial.u * trial.v + rng.normal(size=801)
    target = pd.DataFrame({"u": coin(rng, 900, 0.8), "v": coin(rng, 900, 0.7)})
    means = trial.groupby(["a", "u", "v"]).y.mean()
    exact = (means[1] - means[0]).loc[list(zip(target.u, target.v, strict=True))].mean()
    study = transport(trial, target)
    assert tp.estimate(study, method="g_formula").estimate == pytest.approx(exact)
    assert tp.estimate(study).estimate == pytest.approx(exact, abs=1 / 400)  # the thin cell's row


@pytest.mark.parametrize("draw", [lambda r, m: r.poisson(m), lambda r, m: coin(r, len(m), m / 9)])
def test_counts_and_risks_stay_positive_where_a_line_would_not(draw):
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=600), coin(rng, 600)
    trial = {"x": x, "a": a, "y": draw(rng, np.exp(x))}
    study = transport(trial, {"x": rng.normal(-2.5, 0.3, 500)})
    assert min(tp.estimate(study, method="g_formula", overlap="extrapolate").means) > 0


def kang_schafer(rng, n=1000):
    """Kang and Schafer (2007): only distortions of the confounders are seen. The effect is 10."""
    z = rng.normal(size=(n, 4))
    a = coin(rng, n, expit(z @ [-1, 0.5, -0.25, -0.1]))
    y = 210 + z @ [27.4, 13.7, 13.7, 13.7] + 10 * a + rng.normal(size=n)
    u, v, w, t = z.T
    seen = [np.exp(u / 2), v / (1 + np.exp(u)) + 10, (u * w / 25 + 0.6) ** 3, (v + t + 20) ** 2]
    rows = pd.DataFrame(columns(np.array(seen).T)).assign(a=a, y=y)
    diagram = tp.Diagram("a [exposure] y [outcome] a -> y {x1 x2 x3 x4} -> {a y}")
    return tp.Study(diagram, [tp.Target(rows)], options={"overlap": "extrapolate"})


def poisson_dose(rng, n=1000):
    """A rate that a dose multiplies. A dose of 8 against 2 adds `POISSON_TRUTH`."""
    x, a = rng.normal(size=n), rng.uniform(0, 10, n)
    trial = {"x": x, "a": a, "y": rng.poisson(np.exp(0.15 * a + 0.5 * x - 0.5))}
    return transport(trial, {"x": rng.normal(0.4, 1, 2000)}, options={"contrast": (8, 2)})


POISSON_TRUTH = (np.exp(1.2) - np.exp(0.3)) * np.exp(-0.5 + 0.2 + 0.125)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_world_is_near_its_truth(seed):
    world = World(seed, most_rows=1000)
    low, high = tp.estimate(world.study(np.random.default_rng(0))).interval(0.9999)
    assert low < world.effect(50_000) < high


@pytest.mark.slow
def test_kang_and_schafers_design():
    assert repeat("Kang and Schafer", lambda rng: tp.estimate(kang_schafer(rng)), 10).coverage > 0.9


@pytest.mark.slow
def test_a_dose_with_a_count():
    found = repeat("Dose, Poisson", lambda rng: tp.estimate(poisson_dose(rng)), POISSON_TRUTH)
    assert 0.93 <= found.coverage <= 0.97  # a shrunken curve has a bias, which the interval counts


@pytest.mark.slow
def test_a_hundred_random_worlds():
    coverages, refused = [], 0
    for seed in range(14000, 14100):
        world, intervals = World(seed), []
        for run in range(30):
            with suppress(OverlapError):  # an arm of a small study may lack a common level
                intervals.append(tp.estimate(world.study(np.random.default_rng([seed, run]))).ci)
        truth, refused = world.effect(), refused + 30 - len(intervals)
        coverages.append(np.mean([low <= truth <= high for low, high in intervals]))
        print(f"\n| {world} | {coverages[-1]:.0%} |")
    print(f"\nMean coverage {np.mean(coverages):.1%}, least {min(coverages):.0%}")
    print(f"{refused} of 3,000 studies were refused")
    assert refused < 0.01 * 3000
    # Of 100 worlds that cover 90%, one would fall to 20 of 30 runs about one time in twenty.
    assert 0.94 <= np.mean(coverages) <= 0.97 and min(coverages) > 0.7


def test_the_first_screen_says_what_the_model_could_follow():
    rng = np.random.default_rng(0)
    rows = people(rng, 2000).assign(a=coin(rng, 2000))
    effect = estimate(rows.assign(y=rows.x**2 + rng.normal(size=2000)), people(rng, 500, 0.3))
    said = " ".join(str(effect).split())
    assert "with shrunken curves, products" in said and "a curve in x mattered" in said


@pytest.mark.parametrize("draw", ["normal", "poisson", "binary"])
@pytest.mark.parametrize("names", [["x", "code", "flag"], ["code", "flag"]], ids="+".join)
@pytest.mark.parametrize("method", ["doubly_robust", "weighting", "tmle"])
def test_influence_values_are_the_derivatives_under_one_specification(draw, names, method):
    rng = np.random.default_rng(0)
    rows = people(rng, 400)
    a = coin(rng, 400, expit(rows.x / 2))
    mean = expit(a + np.sin(2 * rows.x) + rows.code / 3 - 2)
    y = coin(rng, 400, mean) if draw == "binary" else getattr(rng, draw)(3 * mean)
    rows = rows[names].assign(a=a, y=y, w=rng.uniform(0.5, 1.5, 400))
    diagram = tp.Diagram(f"a [exposure] y [outcome] a -> y {{{' '.join(names)}}} -> {{a y}}")
    study = tp.Study(diagram, [tp.Target(rows, weights="w")])
    data = Data.of(*plan_formulas(study, {"method": method, "overlap": "extrapolate"}))
    effect = specify_contrasts(data, data.formulas[0], arms(data)).then(lambda _, c: c[0].effect)
    leaf, direction = data.rows("target").weight, rng.normal(size=400)
    slope = sum(g @ (leaf.value * direction) for n, g in derivatives(effect.value) if n is leaf)
    above, below = (
        float(effect.on(data.resampled({"target": 1 + step * direction}))) for step in (1e-3, -1e-3)
    )
    assert slope == pytest.approx((above - below) / 2e-3, abs=2e-5)
