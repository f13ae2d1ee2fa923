"""The overlap rule finds the regions that a trial lacks, and lets chance and rounding be."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import transportability as tp
from tests.estimation import overlap_worlds as worlds
from tests.estimation.overlap_worlds import trial_of
from tests.support import scenarios
from tests.support.coverage import repeat
from tests.support.scenarios import coin, transport
from transportability.display import of_kind
from transportability.errors import OverlapError
from transportability.estimation.results import notes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def regions(study, **keywords):
    """Those of the refusal, or none if the study is answered."""
    try:
        tp.estimate(study, **keywords)
    except OverlapError as error:
        return error.reason.fields["regions"]
    return ()


def refused(world, times):
    return np.mean([bool(regions(world(np.random.default_rng(seed)))) for seed in range(times)])


def test_a_refusal_trimming_and_bounds_share_one_region(rng):
    trial, target = worlds.kidneys(rng)
    study, lacking = transport(trial, target), target.eval("age > 70 and egfr < 60")
    (region,) = regions(study)
    assert str(region) == "age > 70 and egfr < 60"
    assert (region.share, region.source_share) == pytest.approx((lacking.mean(), 0), abs=0.003)
    trimmed = tp.estimate(study, overlap="trim")
    assert trimmed.estimate == pytest.approx(target.age[~lacking].mean() / 10, abs=3 * trimmed.se)
    bounds = tp.bounds(study, outcome_range=(-10, 20))
    assert bounds.unsupported_share == pytest.approx(region.share)
    assert bounds.supported[0] == pytest.approx(trimmed.estimate)
    extrapolated = tp.estimate(study, overlap="extrapolate")
    assert str(region) in extrapolated.caveats[0]
    assert extrapolated.diagnostics.unsupported_share == pytest.approx(region.share, abs=0.003)


def test_a_few_strays_do_not_hide_a_gap(rng):
    trial, target = worlds.kidneys(rng)
    strays = trial[:3].assign(age=[75, 80, 85], egfr=[50, 30, 40])
    (region,) = regions(transport(pd.concat([trial, strays]), target))
    assert (str(region), round(region.source_share * (len(trial) + 3))) == (
        "age > 70 and egfr < 60",
        3,
    )


@pytest.mark.parametrize("m", [4000, 150_000], ids=["whole", "sketched"])
def test_the_region_ignores_order_units_and_files(rng, m, tmp_path):
    trial, target = worlds.kidneys(rng, 1000, m)
    (region,) = regions(transport(trial, target))
    target.sort_values("age").to_parquet(path := tmp_path / "target.parquet", row_group_size=40_000)
    samples = [tp.Source(trial[::-1], randomized="a"), tp.Target(path)]
    (reordered,) = regions(tp.Study(scenarios.shifted_diagram(["age", "egfr"]), samples))
    (rescaled,) = regions(transport(*(t.assign(age=t.age * 365 - 9e4) for t in (trial, target))))
    assert [(c.low, c.high) for c in reordered.conditions] == [
        (c.low, c.high) for c in region.conditions
    ]
    assert rescaled.conditions[0].low == region.conditions[0].low * 365 - 9e4
    assert [reordered.share, rescaled.share] == pytest.approx([region.share] * 2, rel=1e-9)
    assert region.share == pytest.approx(0.16, abs=0.015)


def test_weights_and_counts_are_shares_of_the_target(rng):
    trial, target = worlds.kidneys(rng)
    units = np.where(target.eval("age > 70 and egfr < 60"), 1, 2)
    (expanded,) = regions(transport(trial, target.iloc[np.repeat(range(4000), units)]))
    for keyword in ("counts", "weights"):
        (region,) = regions(transport(trial, target.assign(w=units), population={keyword: "w"}))
        assert region.share == pytest.approx(expanded.share)


def test_a_handful_of_codes_in_a_sketched_target(rng):
    ages = np.r_[rng.normal(60, 10, 200_000), [999_999] * 3]
    (region,) = regions(trial_of(rng, {"age": rng.normal(60, 10, 1000)}, {"age": ages}))
    assert region.remote


@pytest.mark.parametrize("sides", [1, 2, 3, 4])
def test_holes_are_found(sides):
    assert refused(partial(worlds.hole, sides=sides), 5) == 1


def test_holes_are_found_among_mixed_covariates():
    assert refused(worlds.mixed_hole, 8) == 1


def test_a_number_that_varies_within_clusters_is_not_judged_by_their_count(rng):
    (region,) = regions(worlds.clusters(rng, cap=1, alike=0))
    assert (region.columns, region.conditions[0].low) == (("x",), pytest.approx(1, abs=0.03))


def test_a_slanted_edge_is_found(rng):
    assert regions(worlds.correlated(rng))[0].columns == ("x1", "x2")
    (region,) = regions(worlds.capped_sum(rng))
    assert region.conditions[0].slopes == pytest.approx((1, 1), abs=0.15)


def test_a_gap_in_one_arm_of_a_cohort(rng):
    _, people = worlds.kidneys(rng)
    a = coin(rng, 4000) * ~people.eval("age > 70 and egfr < 60")
    diagram = tp.Diagram("a [exposure] y [outcome] {age egfr} -> {a y} a -> y")
    (region,) = regions(tp.Study(diagram, [tp.Target(people.assign(a=a, y=rng.normal(size=4000)))]))
    age, egfr = region.conditions
    assert (age.low, egfr.high) == pytest.approx((70, 60), abs=1)
    assert region.arm == "a = 1"


def test_gaps_add_up_and_a_small_one_is_noted(rng):
    target = {"x": rng.random(8000)}
    effect = tp.estimate(trial_of(rng, {"x": rng.uniform(0.045, 1, 1000)}, target))
    (note,) = of_kind(effect.notes, notes.small_gaps)
    assert note.fields["regions"][0].share == pytest.approx(0.045, abs=0.01)
    assert len(regions(trial_of(rng, {"x": rng.uniform(0.045, 0.955, 1000)}, target))) == 2


@pytest.mark.parametrize("rounded", ["trial", "target"])
def test_rounding_and_heaps_are_no_gaps(rng, rounded):
    x = {"trial": rng.normal(60, 10, (3000, 3)), "target": rng.normal(60, 10, (5000, 3))}
    x[rounded] = (x[rounded] / 5).round() * 5
    x["target"][:1000] = 61.3  # as if the missing had been given the mean
    assert not regions(trial_of(rng, *map(scenarios.columns, x.values())))


def test_a_small_part_of_a_large_trial_supports_a_target(rng):
    trial = {"x": rng.random(40_000)}
    assert not regions(trial_of(rng, trial, {"x": rng.uniform(0.5, 0.51, 2000)}))


def test_the_spaces_among_a_rare_levels_units_are_no_gaps(rng):
    for _ in range(5):
        trial = {"x": rng.normal(size=800), "v": np.arange(800) // 2 % 20 == 0, "a": [0, 1] * 400}
        target = {"x": rng.normal(size=4000), "v": rng.random(4000) < 0.9}
        assert not regions(transport(trial | {"y": rng.normal(size=800)}, target))


def test_few_units_that_carry_an_arm_open_the_result(rng):
    x = np.r_[rng.normal(size=298), 6, 6]
    trial = {"x": x, "a": np.arange(300) % 2, "y": rng.normal(size=300)}
    study = transport(trial, {"x": np.r_[rng.normal(size=600), [6] * 400]})
    effect = tp.estimate(study, overlap="extrapolate", method="weighting", models="glm")
    largest = [note.fields["largest"] for note in of_kind(effect.caveats, notes.few_units_carry)]
    assert largest == pytest.approx(effect.weights[[299, 298]] / 150)
    assert not tp.estimate(scenarios.normal_shift(rng)).caveats


def with_a_rare_level(rng, holders, covariates=("x", "group")):
    """3% of the target is in group d, as are the `holders` of the trial, all under control."""
    trial = pd.DataFrame({"x": rng.normal(size=300), "group": rng.choice(list("abc"), 300)})
    trial = trial.assign(a=np.arange(300) % 2, y=rng.normal(size=300))
    trial.loc[holders, "group"] = "d"
    groups = rng.choice(list("abcd"), 2000, p=[0.32, 0.32, 0.33, 0.03])
    return trial, pd.DataFrame({"x": rng.normal(size=2000), "group": groups})[list(covariates)]


@pytest.mark.parametrize("holders", [[], [0, 2]], ids=["the trial", "an arm"])
@pytest.mark.parametrize("covariates", [("x", "group"), ("group",)])
def test_a_level_that_is_absent_by_chance(rng, holders, covariates):
    trial, target = with_a_rare_level(rng, holders, covariates)
    study = transport(trial, target)
    for method in ("doubly_robust", "weighting"):
        (note,) = of_kind(tp.estimate(study, method=method).notes, notes.absent_levels)
        assert "group = d" in note
    assert str(regions(study, models="glm")[0]) == "group = d"
    trimmed = tp.estimate(study, models="glm", overlap="trim")
    assert trimmed.diagnostics.unsupported_share >= (target.group == "d").mean() - 1e-9


def test_an_absent_level_widens_the_interval_of_weights_alone(rng):
    people = {"stage": rng.choice(["I", "II"], 200)}

    def effect(share):
        shares = {"I": (1 - share) / 2, "II": (1 - share) / 2, "III": share}
        table = tp.Summary(300, shares={"stage": shares})
        return tp.estimate(tabled(np.random.default_rng(1), people, table))

    wider, plain = effect(0.08), effect(0)
    assert wider.estimate == pytest.approx(plain.estimate)
    assert wider.se**2 - plain.se**2 == pytest.approx(2 * (0.08 * 0.3) ** 2, rel=0.3)


# Published tables


def capped_at_70(rng, **table):
    age = rng.normal(58, 9, 2000)
    return tabled(rng, {"age": age[age <= 70]}, tp.Summary(2000, **table))


def tabled(rng, people, table, effect=lambda rows: 1):
    rows = pd.DataFrame(people)
    a = coin(rng, len(rows))
    trial = tp.Source(
        rows.assign(a=a, y=a * effect(rows) + rng.normal(size=len(a))), randomized="a"
    )
    return tp.Study(scenarios.shifted_diagram(list(rows)), [trial, tp.Target(table)])


@pytest.mark.parametrize(
    "table",
    [
        {"means": {"age": 65}, "sds": {"age": 9}},
        {"means": {"age": 65}},
        {"quantiles": {"age": {0.25: 59, 0.5: 65, 0.75: 71}}},
        {"medians": {"age": 65}, "ranges": {"age": (35, 95)}},
    ],
    ids=lambda table: " ".join(table),
)
def test_a_table_is_refused_where_its_rows_would_be(rng, table):
    (region,) = regions(capped_at_70(rng, **table))
    assert str(region) == "age > 70"
    assert region.share == pytest.approx(0.29, abs=0.07)  # of a normal with mean 65 and SD 9


def test_a_tables_range_settles_a_doubt(rng):
    table = {"means": {"age": 61}}
    assert tp.estimate(capped_at_70(rng, **table)).caveats[0].kind is notes.table_may_pass
    assert not tp.estimate(capped_at_70(rng, **table, ranges={"age": (30, 70)})).caveats
    assert regions(capped_at_70(rng, **table, ranges={"age": (30, 90)}))


def test_the_end_of_a_scale_is_no_gap(rng):
    table = tp.Summary(500, means={"grade": 1.4}, sds={"grade": 0.7})
    assert not tp.estimate(tabled(rng, {"grade": rng.integers(1, 5, 1000)}, table)).caveats


def test_the_weights_match_a_tables_quantiles(rng):
    age, quantiles = rng.normal(60, 10, 1000), {0.25: 56, 0.75: 68}
    weights = tp.estimate(
        tabled(rng, {"age": age}, tp.Summary(300, quantiles={"age": quantiles}))
    ).weights
    below = [np.average(age < x, weights=weights) for x in quantiles.values()]
    assert below == pytest.approx(list(quantiles), abs=1e-4)


def test_a_skewed_mean_is_met_by_rescaling(rng):
    x = rng.lognormal(0, 1, 2000)
    weights = tp.estimate(
        tabled(rng, {"x": x}, tp.Summary(400, means={"x": 1.5 * x.mean()}))
    ).weights
    assert np.average(x, weights=weights) == pytest.approx(1.5 * x.mean(), rel=1e-4)
    assert np.average(np.log(x), weights=weights) == pytest.approx(np.log(1.5 * x).mean(), abs=1e-4)


def test_a_tables_level_gets_the_allowance_for_chance(rng):
    people = {"stage": rng.choice(["I", "II"], 200)}

    def study(share):
        shares = {"I": 0.5, "II": 0.5 - share, "III": share}
        return tabled(np.random.default_rng(1), people, tp.Summary(300, shares={"stage": shares}))

    assert "stage = III" in of_kind(tp.estimate(study(0.02)).notes, notes.absent_levels)[0]
    assert str(regions(study(0.2))[0]) == "stage = III"


@pytest.mark.parametrize(
    "table",
    [
        {"quantiles": {"x": {25: 1}}},
        {"quantiles": {"x": [1, 2]}},
        {"quantiles": {"x": {0.25: 2, 0.75: 1}}},
        {"quantiles": {"x": {0.5: 1}}, "medians": {"x": 1}},
        {"means": {"x": 5}, "ranges": {"x": (0, 4)}},
        {"means": {"x": 5}, "ranges": {"x": 9}},
        {"means": {"z": 5}, "ranges": {"x": (0, 9)}},
    ],
    ids=str,
)
def test_figures_that_cannot_be(table):
    with pytest.raises(tp.Error, match="'x'"):
        tp.Summary(100, **table)


def test_a_study_file_states_quantiles_and_ranges(tmp_path):
    (path := tmp_path / "study.toml").write_text(
        'format = 1\ndiagram = "a [exposure] y [outcome] S [shift] S -> age -> y <- a"\n'
        '[[source]]\ndata = ["a", "y", "age"]\nrandomized = "a"\n[[target]]\n'
        'data = {n = 300, quantiles = {age = {"0.25" = 55}}, ranges = {age = [18, 85]}}'
    )
    stated = tp.Summary(300, quantiles={"age": {0.25: 55}}, ranges={"age": (18, 85)})
    assert tp.Study.read(path).sample("target").summary == stated


# Simulations


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "world", "least", "most"),
    [
        *((f"A hole in {k}", partial(worlds.hole, sides=k), 0.95, 1) for k in (1, 2, 3, 4)),
        ("A hole in 5", partial(worlds.hole, sides=5), 0.8, 1),
        ("A larger hole in 5", partial(worlds.hole, sides=5, share=0.15), 0.95, 1),
        ("A larger hole in 6", partial(worlds.hole, sides=6, share=0.15), 0.8, 1),
        ("A hole in 3, amid a shift", partial(worlds.hole, sides=3, shift=0.3), 0.9, 1),
        ("A hole among mixed covariates", worlds.mixed_hole, 0.95, 1),
        ("A correlation of 0.97", worlds.correlated, 0.95, 1),
        ("A capped sum", worlds.capped_sum, 0.95, 1),
        ("A capped sum of 4", partial(worlds.capped_sum, terms=4), 0.7, 1),
        ("Clusters, capped", partial(worlds.clusters, cap=0.85, alike=0.02), 0.9, 1),
        ("Clusters of one population", worlds.clusters, 0, 0.01),
        ("A narrower target", worlds.narrower, 0, 0.01),
        ("The thesis's scenario 1", scenarios.colnet, 0, 0.01),
        ("A shift of 0.3 in 10", partial(scenarios.normal_shift, covariates=10), 0, 0.01),
        (
            "A shift of 0.5 in 3, 200 rows",
            partial(scenarios.normal_shift, n=200, shift=0.5),
            0,
            0.05,
        ),
    ],
)
def test_how_often_a_study_is_refused(label, world, least, most):
    print(f"\n| {label} | {(share := refused(world, 300)):.1%} |")
    assert least <= share <= most


@pytest.mark.slow
def test_samples_of_one_population_are_answered_and_cover():
    covered = []
    for seed in range(2000):
        try:
            low, high = tp.estimate(worlds.one_population(np.random.default_rng(seed))).ci
        except tp.Error:
            continue
        covered.append(low <= 1 <= high)
    print(f"\n| One population | {2000 - len(covered)} refused | coverage {np.mean(covered):.1%} |")
    assert len(covered) > 0.99 * 2000
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.slow
@pytest.mark.parametrize("with_sd", [False, True])
def test_a_table_of_a_skewed_modifier_covers(with_sd):
    def run(rng):
        theirs = rng.lognormal(0.4, 1, 400)
        table = tp.Summary(
            400, means={"x": theirs.mean()}, sds={"x": theirs.std()} if with_sd else None
        )
        return tp.estimate(
            tabled(rng, {"x": rng.lognormal(0, 1, 1000)}, table, lambda r: np.log(r.x))
        )

    repeat(f"A skewed modifier's mean{' and SD' * with_sd}", run, 0.4).assert_valid(bias=0.03)
