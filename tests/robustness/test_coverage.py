"""At the true values of its parameters, each procedure is unbiased and its interval covers."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri

import transportability as tp
from tests.robustness import scenarios
from tests.robustness.discrete import Strata
from tests.robustness.scenarios import hiding, simple_frames, simple_truth, thesis_frames
from tests.support.coverage import expecting, repeat
from tests.support.scenarios import coin, shifted_diagram

pytestmark = pytest.mark.slow
SHIFT, TRUTH = simple_truth()
SHIFTS = scenarios.thesis_shifts()


def test_table_3_4():
    means = [0.8, 0.9, 1.0, 1.1, 1.2]
    studies = (hiding(thesis_frames(np.random.default_rng(s)), "x1", "target") for s in range(300))
    estimates = np.array([tp.sensitivity(s, "x1").map(target_mean=means).estimate for s in studies])
    print("\nTable 3.4:", estimates.mean(axis=0).round(2), estimates.std(axis=0, ddof=1).round(2))
    assert estimates.mean(axis=0) == pytest.approx([44, 47, 50, 53, 56], abs=0.1)
    assert set(estimates.std(axis=0, ddof=1).round(1)) <= {0.3, 0.4}


def theorem_5(missing):
    seen = [at for at in range(5) if at not in missing]
    covariance = scenarios.COVARIANCE
    explained = covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], SHIFTS[seen])
    return -(scenarios.SLOPES * (SHIFTS - explained))[missing].sum()


@pytest.mark.parametrize("missing", [[0], [1], [2], [3], [4], [0, 4]], ids=str)
def test_theorem_5(missing):
    names = [scenarios.NAMES[at] for at in missing]

    def run(rng):
        frames = [frame.drop(columns=names[1:]) for frame in thesis_frames(rng, normal=True)]
        return tp.sensitivity(hiding(frames, names[0], "trial"), names[0]).uncorrected

    biased = scenarios.THESIS_TRUTH + theorem_5(missing)
    repeat(f"uncorrected, without {names}", run, biased, times=300).assert_unbiased()


@pytest.mark.parametrize("sample", ["trial", "target"])
def test_linear_imputation_leaves_the_bias(sample):
    def run(rng):
        frames = dict(zip(("trial", "target"), thesis_frames(rng, normal=True), strict=True))
        (complete,) = (frame for name, frame in frames.items() if name != sample)
        slope, intercept = np.polyfit(complete.x5, complete.x1, 1)
        frames[sample]["x1"] = intercept + slope * frames[sample].x5
        if sample == "trial":  # x5 now says nothing that x1 doesn't
            frames["target"] = frames["target"].drop(columns="x5")
        return tp.estimate(
            hiding([*frames.values()], "x1"),
            method="g_formula",
            models="glm",
            overlap="extrapolate",
        )

    found = repeat(f"x1 imputed in the {sample}", run, 50 + theorem_5([0]), times=300)
    found.assert_unbiased()


IN_TRIAL = {"shift": SHIFTS[0], "modification": 30}
THESIS = {
    "x1 missing in the target": ("x1", ["target"], {}, {"target_mean": 1}),
    "the same, curved baseline": ("x1", ["target"], {"curved": True}, {"target_mean": 1}),
    "x1 missing in the trial": ("x1", ["trial"], {"normal": True}, IN_TRIAL),
    "x3 missing in both": (
        "x3",
        ["trial", "target"],
        {"normal": True},
        {"shift": SHIFTS[2], "modification": -10},
    ),
}


def corrected(label, name, where, kind, parameters):
    def run(rng):
        return tp.sensitivity(hiding(thesis_frames(rng, **kind), name, *where), name).at(
            **parameters
        )

    return repeat(label, run, scenarios.THESIS_TRUTH)


_TOO_WIDE = {
    "the same, curved baseline": "99%: one fit's leverage enlarges a row's whole influence"
}


@pytest.mark.parametrize("label", expecting(THESIS, _TOO_WIDE))
def test_the_thesis_simulation(label):
    corrected(label, *THESIS[label]).assert_valid()


def test_slightly_unequal_covariances_leave_a_little_bias():
    found = corrected("x1 missing in the trial, logistic selection", "x1", ["trial"], {}, IN_TRIAL)
    assert abs(found.mean - found.truth) < 0.1 * abs(theorem_5([0]))
    assert found.coverage >= 0.93


SIMPLE = {
    "target": (["target"], {}, {}, {"target_mean": SHIFT}),
    "trial": (["trial"], {}, {}, {"shift": SHIFT, "modification": 2}),
    "proxy": (["trial", "target"], {}, {"proxy": "p"}, {"noise_sd": 0.7}),
    "target, 0/1 outcome": (["target"], {"binary": True}, {}, {"target_mean": SHIFT}),
    "target, u confounds": (["target"], {"confounded": True}, {}, {"target_mean": SHIFT}),
}


@pytest.mark.parametrize("label", SIMPLE)
def test_two_covariates(label):
    where, kind, keywords, parameters = SIMPLE[label]
    design = {"diagram": shifted_diagram("xu", "xu"), "source": {"randomized": None}}

    def run(rng):
        frames = simple_frames(rng, **kind)
        study = hiding(frames, "u", *where, **(design if "confounded" in kind else {}))
        return tp.sensitivity(study, "u", overlap="extrapolate", **keywords).at(**parameters)

    repeat(label, run, TRUTH * (0.03 if "binary" in kind else 1)).assert_valid()


def test_no_variable_named():
    """Normal shifts of 0.3 and 0.4 give weights with a second moment of exp(shift squared)."""
    omitted = np.exp(0.25) - np.exp(0.09)
    parameters = {"r2": omitted / np.expm1(0.25), "correlation": 0.4 / np.sqrt(omitted)}

    def run(rng):
        frames = simple_frames(rng, 3000, 6000, link=0)
        return tp.sensitivity(hiding(frames, "u", "trial", "target"), effect_sd=2).at(**parameters)

    repeat("no variable named", run, simple_truth(0)[1]).assert_valid()


def covers(label, run, lower, upper, times=1000):
    """The share of intervals that hold the whole of the true range."""
    found = [run(np.random.default_rng(seed)) for seed in range(times)]
    share = np.mean([each.ci[0] <= lower and upper <= each.ci[1] for each in found])
    means = np.mean([(each.lower, each.upper) for each in found], axis=0)
    print(f"\n| {label} | true {lower:.4f}, {upper:.4f} | mean {means.round(4)} | {share:.1%} |")
    return share


def strata(size, harm, help, direction="either", lacking=0):
    in_trial = np.linspace(2, 1, size) * (np.arange(size) >= lacking)
    p0 = np.linspace(0.2, 0.4, size)
    chances = np.full(size, harm), np.full(size, help)
    q0 = p0 + 0.2 * bool(direction)
    return Strata(in_trial / in_trial.sum(), np.full(size, 1 / size), p0, q0, *chances, direction)


@pytest.mark.parametrize(
    ("label", "model"),
    [
        ("a stratum lacks support", strata(4, 0.3, 0.1, None, lacking=1)),
        ("switching", strata(3, 0.4, 0.1)),
        ("switching, a stratum lacks support", strata(3, 0.4, 0.1, lacking=1)),
        ("switching, no effect in any of 8 strata", strata(8, 0, 0)),
    ],
)
def test_the_interval_of_bounds(label, model):
    share = covers(
        label, lambda rng: tp.bounds(model.study(4000, 4000, rng)), *model.sharp_bounds()
    )
    assert 0.93 <= share <= 0.98


def test_switching_with_a_continuous_modifier():
    def risks(x):
        return expit(x / 2 - 1), expit(x - 0.2), expit(0.3 * x)

    def run(rng):
        x, target, a = rng.normal(size=3000), rng.normal(0.3, 0.8, 4000), coin(rng, 3000)
        trial = {"x": x, "a": a, "y": coin(rng, 3000, np.where(a, risks(x)[1], risks(x)[0]))}
        rows = {"x": target, "y": coin(rng, 4000, risks(target)[2])}
        samples = [
            tp.Source(pd.DataFrame(trial), randomized="a"),
            tp.Target(pd.DataFrame(rows), untreated=True),
        ]
        diagram = tp.Diagram("a [exposure] y [outcome] S [shift] {a x} -> y S -> {x y}")
        return tp.bounds(tp.Study(diagram, samples, modifiers="x", direction="either"))

    p0, p1, q0 = risks(0.3 + 0.8 * ndtri(np.linspace(0, 1, 20_001)[1::2]))
    both = np.linspace(np.maximum(p0 + p1 - 1, 0), np.minimum(p0, p1), 11)
    effects = q0 * both / p0 + (1 - q0) * (p1 - both) / (1 - p0) - q0
    ends = effects.min(axis=0).mean(), effects.max(axis=0).mean()
    assert 0.93 <= covers("switching, continuous modifier", run, *ends) <= 0.98
