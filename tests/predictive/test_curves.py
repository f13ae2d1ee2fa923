"""The linear model's default terms, on data where straight lines give the wrong answer."""

import numpy as np
import pandas as pd
import pytest

import transportability as tp
from tests.support.coverage import Performance
from tests.support.scenarios import coin, shifted_diagram


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def curved(rng, kind, n=2000, m=2000):
    """The effect is 0.2 x squared, and the target's x is uniform from -1 to 1, so it is 0.2 / 3."""
    x, z, a = rng.uniform(-2, 2, n), rng.normal(size=n), coin(rng, n)
    mean = 0.1 + 0.2 * a * x**2
    y = {
        "even": mean + 0.4 * rng.normal(size=n),
        "uneven": mean + 0.3 * np.exp(z / 2) * rng.normal(size=n),
        "binary": coin(rng, n, mean),
    }[kind]
    target = pd.DataFrame({"x": rng.uniform(-1, 1, m), "z": rng.normal(size=m)})
    trial = tp.Source(pd.DataFrame({"x": x, "z": z, "a": a, "y": y}), randomized="a")
    return tp.Study(shifted_diagram(["x", "z"]), [trial, tp.Target(target)])


@pytest.mark.parametrize(
    ("kind", "m"), [("even", 2000), ("even", 30_000), ("uneven", 2000), ("binary", 2000)]
)
def test_the_posterior_follows_a_curve(rng, kind, m):
    study = curved(rng, kind, m=m)
    posterior, effect = tp.resample(study, draws=1000), tp.estimate(study)
    assert posterior.mean == pytest.approx(0.2 / 3, abs=3 * effect.se)
    assert np.ptp(posterior.interval) == pytest.approx(np.ptp(effect.ci), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["even", "uneven", "binary"])
def test_coverage_on_a_curve(kind):
    studies = (curved(np.random.default_rng(seed), kind, 600, 500) for seed in range(1500))
    posteriors = (tp.resample(study, draws=1000) for study in studies)
    mean, low, high = np.array([(each.mean, *each.interval) for each in posteriors]).T
    found = Performance(0.2 / 3, mean, (low < 0.2 / 3) & (high > 0.2 / 3))
    print(f"\n| {kind} | {found} |")
    assert 0.92 <= found.coverage <= 0.985, found
