"""Studies with continuous variables whose formulas aren't adjustments, and their true effects."""

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import gamma, norm

import transportability as tp
from tests.support.scenarios import coin


def observed(diagram, columns, **study):
    return tp.Study(tp.Diagram(diagram), [tp.Target(pd.DataFrame(columns))], **study)


def post_treatment(rng, n=1500, m=3000):
    """The mediator responds more in the target, where treatment is confounded by c."""

    def mediator(a, c, shift):
        return (0.4 + shift) * a + 0.5 * c + rng.normal(size=len(a))

    c, a = rng.normal(size=n), coin(rng, n)
    z = mediator(a, c, 0)
    trial = {"c": c, "a": a, "z": z, "y": c + z + a * (1 + z + c) + rng.normal(size=n)}
    c = rng.normal(0.3, 1, m)
    a = coin(rng, m, expit(0.8 * c))
    target = {"c": c, "a": a, "z": mediator(a, c, 0.4)}
    diagram = tp.Diagram(
        "a [exposure] y [outcome] S [shift] S -> {c z} c -> {a z y} a -> {z y} z -> y a <-> y"
    )
    samples = [tp.Source(pd.DataFrame(trial), randomized="a"), tp.Target(pd.DataFrame(target))]
    return tp.Study(diagram, samples)


def front_door(rng, n=2000, **study):
    """The hidden cause is higher by 2 among the treated."""
    c = rng.normal(size=n)
    a = coin(rng, n, expit(0.8 * c - 0.3))
    hidden = 2 * a + rng.normal(size=n)
    z = 0.7 * a + 0.5 * c + rng.normal(size=n)
    y = 2 * z + c + hidden + rng.normal(size=n)
    diagram = "a [exposure] y [outcome] c -> {a z y} a -> z -> y a <-> y"
    return observed(diagram, {"c": c, "a": a, "z": z, "y": y}, **study)


def dosed_front_door(rng, n=2000, wave=0.0):
    hidden = rng.normal(size=n)
    a = hidden + rng.normal(size=n)
    z = 0.5 * a + wave * np.sin(2 * a) + rng.normal(size=n)
    columns = {"a": a, "z": z, "y": 2 * z + 2 * hidden + rng.normal(size=n)}
    diagram = "a [exposure] y [outcome] a -> z -> y a <-> y"
    return observed(diagram, columns, options={"contrast": (1, 0)})


def two_sources(rng, n=1500, m=3000):
    """A trial has the mediator, a cohort the outcome, and only the target has the right c."""
    a = coin(rng, n)
    trial = {"a": a, "z": 0.8 * a + rng.normal(size=n)}
    c, z = rng.normal(size=n), rng.normal(0.2, 1, n)
    cohort = {"z": z, "c": c, "y": z + c + z * c + rng.normal(size=n)}
    diagram = tp.Diagram(
        "a [exposure] y [outcome] S1 [shift] S2 [shift] "
        "a -> z -> y c -> y a <-> z S1 -> {c y} S2 -> {c z}"
    )
    samples = [
        tp.Source(pd.DataFrame(trial), name="trial", randomized="a", selection="S1"),
        tp.Source(pd.DataFrame(cohort), name="cohort", selection="S2"),
        tp.Target(pd.DataFrame({"c": rng.normal(0.4, 1, m)})),
    ]
    return tp.Study(diagram, samples)


def napkin(rng, n=3000, covariate=False):
    """Adjustment for w is biased, and so is none. With c, the ratio is inside a sum."""
    first, second = rng.normal(size=(2, n))
    c = rng.normal(0.5, 1, n) * covariate
    w = first + second + 0.5 * rng.normal(size=n)
    z = 0.3 * w + rng.normal(size=n)
    a = coin(rng, n, expit(0.8 * z + first + 0.5 * c - 0.3))
    y = a * (1.5 + c) + c + 2 * second + rng.normal(size=n)
    diagram = "a [exposure] y [outcome] w -> z -> a -> y w <-> {a y}" + " c -> {a y}" * covariate
    return observed(diagram, {"w": w, "z": z, "a": a, "y": y} | ({"c": c} if covariate else {}))


def two_periods(rng, n=3000):
    """The first treatment moves z, which confounds the second and shares a cause with y."""
    c, hidden = rng.normal(size=(2, n))
    first = coin(rng, n, expit(0.6 * c))
    z = 0.6 * first + 0.4 * c + 0.7 * hidden + 0.7 * rng.normal(size=n)
    second = coin(rng, n, expit(0.6 * z - 0.3 * c + 0.4 * first - 0.4))
    y = first + second * (1 + z) + z + c + hidden + rng.normal(size=n)
    diagram = "a1 [exposure] a2 [exposure] y [outcome] c -> {a1 z a2 y} a1 -> {z a2 y} "
    columns = {"c": c, "a1": first, "z": z, "a2": second, "y": y}
    return observed(diagram + "z -> {a2 y} a2 -> y z <-> y", columns)


def napkin_with_covariate(rng, n=3000):
    return napkin(rng, n, covariate=True)


def _given_descendant(rng, n, descendant, value):
    """The question conditions on an effect of y, so the formula needs y's whole distribution."""
    a, y = coin(rng, n), rng.normal(0.5, 1.3, n)
    trial = pd.DataFrame({"a": a, "y": a + rng.normal(size=n)})
    diagram = "a [exposure] y [outcome] S1 [shift] S2 [shift] a -> y -> d S1 -> d S2 -> y"
    samples = [
        tp.Source(trial, name="trial", randomized="a", selection="S1"),
        tp.Source(pd.DataFrame({"y": y, "d": descendant(y)}), name="survey", selection="S2"),
    ]
    return tp.Study(
        tp.Diagram(diagram), samples, given={"d": value}, options={"post_treatment": "condition"}
    )


def given_binary_descendant(rng, n=3000):
    return _given_descendant(rng, n, lambda y: coin(rng, n, expit(y - 1)), 1)


def _skewed_scale(y):
    return 1 + 0.12 * y


def given_skewed_descendant(rng, n=3000):
    """The density that the formula needs is skewed, and its spread grows with y."""
    return _given_descendant(
        rng, n, lambda y: y + _skewed_scale(y) * (rng.gamma(3, 1, n) - 3), -1.0
    )


def _difference_given(likelihood):
    y = np.linspace(-6, 7, 20_001)
    return float(
        np.subtract(*(np.average(y, weights=norm.pdf(y - a) * likelihood(y)) for a in (1, 0)))
    )


def dosed_napkin(rng, n=3000):
    first, second = rng.normal(size=(2, n))
    w = first + second + 0.5 * rng.normal(size=n)
    z = 0.3 * w + rng.normal(size=n)
    a = 0.6 * z + first + rng.normal(size=n)
    columns = {"w": w, "z": z, "a": a, "y": 1.5 * a + 2 * second + rng.normal(size=n)}
    diagram = "a [exposure] y [outcome] w -> z -> a -> y w <-> {a y}"
    return observed(diagram, columns, options={"contrast": (0.5, -0.5)})


TRUTHS = {
    post_treatment: 0.8 + (1 + (0.8 + 0.5 * 0.3) + 0.3),
    front_door: 0.7 * 2,
    dosed_front_door: 0.5 * 2,
    two_sources: 0.8 * (1 + 0.4),
    napkin: 1.5,
    two_periods: 1 + (1 + 0.6) + 0.6,
    napkin_with_covariate: 1.5 + 0.5,
    dosed_napkin: 1.5,
    given_binary_descendant: _difference_given(lambda y: expit(y - 1)),
    given_skewed_descendant: _difference_given(
        lambda y: gamma.pdf((-1 - y) / _skewed_scale(y) + 3, 3) / _skewed_scale(y)
    ),
}
