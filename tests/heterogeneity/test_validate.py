import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import transportability as tp
from tests.heterogeneity.worlds import DESIGNS, SHARING, World, sharing_sites
from transportability.fitting.features import Block
from transportability.fitting.rows import Rows, Units
from transportability.heterogeneity.between import Between
from transportability.heterogeneity.drawn import Drawn
from transportability.heterogeneity.sites import Site

WORLD = World("trial", shape=0, strength=1, average=0.3, slope=0.3, shift=0.2)
SOURCE = WORLD.sites(np.random.default_rng(0), [400] * 6, 0)
TARGET = WORLD.target(np.random.default_rng(1), 2000)


@pytest.fixture(scope="module")
def found():
    return tp.validate(WORLD.study(SOURCE, TARGET), by="site")


def test_covariates_explain_sites_that_differ_only_in_them(found):
    assert found.ok and found.raw_sd > 0.15 and found.explained > 0.8
    low, high = found.prediction_interval
    assert low < found.target.ci[0] < WORLD.effect(TARGET).mean() < found.target.ci[1] < high
    assert len(json.loads(json.dumps(found.to_dict()))["sites"]) == 6
    assert "<img" in found._repr_html_()


def test_a_row_is_what_estimate_gives_with_that_site_held_out(found):
    own, rest = SOURCE[SOURCE["site"] == 2], SOURCE[SOURCE["site"] != 2]
    carried = tp.estimate(WORLD.study(rest, own[["age", "z", "flag"]]))
    alone = tp.estimate(WORLD.study(own, own[["age", "z", "flag"]]))
    row = found.to_frame().loc[2]
    assert row["transported"] == pytest.approx(carried.estimate, abs=0.5 * carried.se)
    assert row["observed"] == pytest.approx(alone.estimate, abs=0.5 * alone.se)


def test_a_site_does_not_help_to_predict_itself(found):
    odd = SOURCE.assign(y=SOURCE["y"] + SOURCE["a"] * (SOURCE["site"] == 4))
    changed = tp.validate(WORLD.study(odd, TARGET))
    moved = (changed.to_frame() - found.to_frame()).loc[4]
    assert (moved["observed"], moved["transported"]) == pytest.approx((1, 0), abs=0.02)
    assert not changed.ok and changed.to_frame()["p_value"].idxmin() == 4
    assert changed.between_sd == pytest.approx(np.std([1, 0, 0, 0, 0, 0], ddof=1), abs=0.12)


@pytest.mark.parametrize("design", DESIGNS[1:])
def test_every_design(design):
    world, rng = World(design, 0, 0.5, 0.3, 0.3, 0.2), np.random.default_rng(2)
    site = np.repeat(np.arange(4), 700)
    apart, uptake = np.array([0, 0, 0, -1.0])[site], (site - 1.5) / 2
    source = world.source(rng, len(site), 0, apart, uptake, uptake).assign(site=site)
    found = tp.validate(world.study(source, None), **world.keywords)
    frame, truth = found.to_frame(), pd.Series(world.effect(source, apart)).groupby(site).mean()
    assert not found.ok and found.prediction_interval == found.raw_prediction_interval
    assert (
        np.abs(frame["observed"] - truth) < frame["observed_upper"] - frame["observed_lower"]
    ).all()


def test_several_sources_are_sites(found):
    study = WORLD.study(SOURCE, TARGET)
    sources = [
        tp.Source(rows.drop(columns="site"), randomized="a", name=f"trial {site}")
        for site, rows in SOURCE.groupby("site")
    ]
    several = tp.validate(study.replace(samples=[*sources, tp.Target(TARGET)]))
    assert several.to_frame().index[0] == "trial 0"
    for column in ("observed", "transported"):
        assert several.to_frame()[column].to_numpy() == pytest.approx(
            found.to_frame()[column], abs=0.07
        )
    assert several.prediction_interval == pytest.approx(found.prediction_interval, abs=0.15)


@pytest.mark.parametrize(
    "design", [{"cluster": "site"}, {"blocks": "site"}, {"subset": "age > -50"}], ids=str
)
def test_declaring_the_sites_in_the_design_changes_nothing(found, design):
    declared = tp.validate(WORLD.study(SOURCE, TARGET, **design))
    assert declared.to_frame().to_numpy() == pytest.approx(found.to_frame().to_numpy())
    assert declared.prediction_interval == pytest.approx(found.prediction_interval, abs=0.02)


def test_a_covariate_of_whole_sites_uses_up_a_comparison():
    urban = SOURCE["site"] % 2
    source = SOURCE.assign(urban=urban, y=SOURCE["y"] + 2 * SOURCE["a"] * urban)
    diagram = tp.Diagram("a [exposure] y [outcome] {a age z flag urban} -> y")
    found = tp.validate(study := tp.Study(diagram, [tp.Source(source, randomized="a")]))
    assert found.heterogeneity.freedom == 4 and found.between_sd < 0.2 < 0.9 < found.raw_sd
    with pytest.raises(tp.errors.ModelError, match="tell every site"):
        tp.validate(study.replace(samples=[tp.Source(source.query("site < 2"), randomized="a")]))


@pytest.mark.parametrize("design", ["trial", "observational", "survival"])
def test_a_site_without_both_arms_is_named_and_left_out(design):
    world = World(design, 0, 0.5, 0.3, 0.3, 0.2)
    source = world.sites(np.random.default_rng(3), [200] * 4, 0).query("site != 1 or a == 1")
    found = tp.validate(world.study(source, None), **world.keywords)
    assert found.sites == (0, 2, 3) and "leaves out site = 1." in " ".join(found.notes)


def test_a_site_unlike_the_rest_is_flagged():
    older = SOURCE.assign(age=SOURCE["age"] + 45 * (SOURCE["site"] == 3))
    found = tp.validate(WORLD.study(older, None))
    assert (
        found.to_frame()["unsupported"].idxmax() == 3
        and "of site = 3 lie beyond" in found.caveats[0]
    )


def test_missing_values_and_a_published_target(found):
    holed = SOURCE.assign(
        z=SOURCE["z"].mask(SOURCE.index % 9 == 0), y=SOURCE["y"].mask(SOURCE.index % 11 == 1)
    )
    imputed = tp.validate(WORLD.study(holed, None), missing="impute", imputations=2).to_frame()
    assert imputed["observed"].to_numpy() == pytest.approx(found.to_frame()["observed"], abs=0.15)
    table = tp.Summary(2000, means=TARGET[["age", "z"]].mean().to_dict(), shares={"flag": 0.6})
    published = tp.validate(WORLD.study(SOURCE, table))
    assert published.prediction_interval == pytest.approx(found.prediction_interval, abs=0.05)


def test_the_spread_is_that_of_paule_and_mandel():
    values, variances = np.array([0.1, 0.9, -0.4, 0.5, 1.4]), np.array([0.04, 0.1, 0.09, 0.02, 0.2])

    def q(sd, goal):
        weights = 1 / (variances + sd**2)
        return weights @ (values - np.average(values, weights=weights)) ** 2 - goal

    by_hand = [optimize.brentq(q, 0, 50, goal) for goal in (4, *stats.chi2.ppf([0.975, 0.025], 4))]
    assert Between.of(values, np.diag(variances)).sds(0.95) == pytest.approx(by_hand)


def test_without_sites_the_remedy_is_named():
    study = WORLD.study(SOURCE.rename(columns={"site": "clinic"}), TARGET)
    with pytest.raises(tp.errors.StudyError, match="by="):
        tp.validate(study)
    with pytest.raises(tp.errors.StudyError, match="Did you mean 'clinic'"):
        tp.validate(study, by="clinics")
    assert tp.validate(study.replace(sites="clinic")).by == "clinic"


def test_sites_that_allocate_differently_do_not_confound_the_new_sites_interval():
    site = np.repeat(np.arange(6), 400)
    source = WORLD.source(np.random.default_rng(4), 2400, 0, 0, site, (site - 2.5) / 2)
    found = tp.validate(WORLD.study(source.assign(site=site), TARGET))
    assert found.target.estimate == pytest.approx(WORLD.effect(TARGET).mean(), abs=0.25)


def test_a_missing_site_is_offered_a_remedy_that_works():
    study = WORLD.study(SOURCE.assign(site=SOURCE["site"].mask(SOURCE.index < 5)), TARGET)
    with pytest.raises(tp.errors.DataError, match='Fill them in, or give missing="drop"'):
        tp.validate(study)
    assert len(tp.validate(study, missing="drop").sites) == 6


@pytest.mark.parametrize("cluster", [None, np.arange(12) // 2, np.arange(12) % 4])
def test_a_sites_noise_is_unbiased_under_uneven_weights(cluster):
    """The estimate is a quadratic form in the outcomes, which unit vectors lay out in full."""
    arms = np.eye(2)[np.arange(12) % 2] * np.random.default_rng(0).lognormal(size=(12, 1))
    arms /= arms.sum(axis=0)
    rows = Rows.of(Block({}, 12), Units("", None, np.ones(12), None, cluster))
    site = Site(0, rows, np.zeros(12), np.zeros(12), arms, Drawn.of(rows))
    units = np.eye(12) if cluster is None else np.eye(cluster.max() + 1)[cluster]
    shocks = np.hstack([units * (arm > 0)[:, None] for arm in arms.T])
    scores = 12 * (arms @ [1, -1])[:, None] * (shocks - (arms > 0) @ arms.T @ shocks)
    variances, scale, freedom = np.transpose([site.noise(each) for each in scores.T])
    form = (units.T @ scores) @ (units.T @ scores).T
    assert variances.sum() == pytest.approx(1)
    assert scale[0] == pytest.approx(((arms @ [1, -1] @ shocks) ** 2).sum())
    assert freedom[0] == pytest.approx(np.trace(form) ** 2 / np.trace(form @ form))


def test_an_outcome_model_with_many_terms_does_not_hide_a_sites_noise():
    rng, names = np.random.default_rng(0), [f"x{at}" for at in range(60)]
    frame = pd.DataFrame(rng.normal(size=(600, 60)), columns=names)
    frame = frame.assign(a=frame.index % 2, site=frame.index // 200, y=rng.normal(size=600))
    diagram = tp.Diagram(f"a [exposure] y [outcome] {{a {' '.join(names)}}} -> y")
    study = tp.Study(diagram, [tp.Source(frame, randomized="a")])
    sites = tp.validate(study, models="glm").to_frame()
    se = (sites["observed_upper"] - sites["observed"]) / stats.t.ppf(0.975, 200)
    # Useless covariates can only add to the variance of a plain difference, by 120 / 600 at most.
    assert 1 < (se**2).mean() / (4 * frame["y"].var() / 200) < 1.2


@pytest.mark.parametrize("size", [1, 2])
def test_a_sites_noise_is_unbiased_where_its_strata_reach_beyond_it(size):
    """The site has 24 of a sample's 36 rows, in clusters of `size`."""
    unit, stratum = np.arange(36) // size, np.arange(36) // 2 % 3
    sample = Rows.of(Block({}, 36), Units("", None, np.ones(36), None, unit, stratum))
    arms = np.eye(2)[np.arange(24) % 2] * np.random.default_rng(0).lognormal(size=(24, 1))
    arms /= arms.sum(axis=0)
    rows = Rows.of(Block({}, 24), Units("", None, np.ones(24), None, unit[:24]))
    site = Site(0, rows, np.zeros(24), np.zeros(24), arms, Drawn.of(sample)[np.arange(24)])
    units = np.eye(36 // size)[unit[:24]]
    shocks = np.hstack([units * (arm > 0)[:, None] for arm in arms.T])
    scores = 24 * (arms @ [1, -1])[:, None] * (shocks - (arms > 0) @ arms.T @ shocks)
    variances, _, freedom = np.transpose([site.noise(each) for each in scores.T])
    same = np.equal.outer(stratum[::size], stratum[::size])
    centred = (np.eye(len(same)) - same / same.sum(axis=0)) @ units.T @ scores
    form = centred @ centred.T
    assert variances == pytest.approx((centred**2).sum(axis=0) / np.trace(form))
    assert freedom[0] == pytest.approx(np.trace(form) ** 2 / np.trace(form @ form))


def test_clusters_may_be_numbered_afresh_in_each_stratum():
    source = SOURCE.assign(area=SOURCE.index // 40, ward=SOURCE.index // 10)
    one, other = (
        tp.validate(WORLD.study(rows, None, strata="area", cluster="ward")).to_frame()
        for rows in (source, source.assign(ward=source["ward"] % 4))
    )
    assert one.to_numpy() == pytest.approx(other.to_numpy())


@pytest.mark.parametrize("sharing", SHARING)
def test_what_sites_share_is_no_noise_in_their_differences(sharing):
    """Each site has 1,200 rows with unit noise, and groups whose effects have an SD of 1.5."""
    study = sharing_sites(np.random.default_rng(0), sharing, 4, 30, 40, 1.5)
    se = tp.validate(study).to_frame()["se"]
    # Where sites draw on the same strata by chance, their mixes differ.
    variance = 4 + 1.5**2 * (sharing == "strata across sites")
    assert (se**2).mean() == pytest.approx(variance / 1200 * 4 / 3, rel=0.4)
