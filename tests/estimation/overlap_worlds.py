"""Studies whose samples come from one population, or whose trial has a known hole."""

import numpy as np
import pandas as pd
from scipy import special

import transportability as tp
from tests.support.scenarios import coin, columns, shifted_diagram, transport


def trial_of(rng, people, target, effect=1.0, **design):
    people = pd.DataFrame(people)
    a = coin(rng, len(people))
    rows = people.assign(a=a, y=a * effect + rng.normal(size=len(a)))
    return transport(rows, target, **design)


def kidneys(rng, n=3000, m=4000):
    """The trial excludes old patients with poor kidneys, 16% of the target. Age is the effect."""

    def people(size):
        return pd.DataFrame({"age": rng.uniform(40, 90, size), "egfr": rng.uniform(20, 120, size)})

    trial = people(n).query("not (age > 70 and egfr < 60)")
    return trial.assign(
        a=(a := coin(rng, len(trial))), y=a * trial.age / 10 + rng.normal(size=len(a))
    ), people(m)


def one_population(rng, n=None):
    """Two to six realistic covariates, and 60 to 2,000 rows. The effect averages 1."""
    n = n or round(np.exp(rng.uniform(np.log(60), np.log(2000))))
    states, spread = rng.dirichlet(np.ones(50)), rng.uniform(0.5, 1.5)
    rare = np.array([0.7, 0.13, 0.1, 0.05, 0.015, 0.005])
    by_state, by_group = rng.normal(size=50), rng.normal(size=6)

    def levels(size, shares, effects):
        codes = rng.choice(len(shares), size, p=shares)
        return np.char.add("level ", codes.astype(str)), effects[codes] - shares @ effects

    def number(values, read):
        return values, read(values)

    kinds = {  # each gives a column, and a function of it that averages zero
        "age": lambda size: number(rng.normal(60, 11, size).round(), lambda x: (x - 60) / 11),
        "cost": lambda size: number(rng.lognormal(0, spread, size), lambda x: np.log(x) / spread),
        "visits": lambda size: number(rng.poisson(2, size), lambda x: (x - 2) / 1.4),
        "spend": lambda size: number(
            rng.exponential(1, size) * coin(rng, size, 0.3), lambda x: x - 0.3
        ),
        "dialysis": lambda size: number(coin(rng, size, 0.03), lambda x: x - 0.03),
        "male": lambda size: number(coin(rng, size), lambda x: 2 * x - 1),
        "state": lambda size: levels(size, states, by_state),
        "group": lambda size: levels(size, rare, by_group),
    }
    names = rng.choice(list(kinds), rng.integers(2, 7), replace=False).tolist()
    drawn, a = {name: kinds[name](n) for name in names}, coin(rng, n)
    parts = np.array([part for _, part in drawn.values()])
    baseline, effect = rng.normal(0, [[0.4], [0.2]], (2, len(names))) @ parts
    trial = {name: values for name, (values, _) in drawn.items()}
    trial |= {"a": a, "y": baseline + a * (1 + effect) + rng.normal(size=n)}
    m = rng.choice([300, 2000, 10_000])
    return transport(trial, {name: kinds[name](m)[0] for name in names})


def hole(rng, sides, *, covariates=10, shift=0.0, share=0.1):
    """1,000 rows that lack a box with a `share` of the target. Its shape and place are random."""
    widths = share ** rng.dirichlet([3] * sides)
    low = (1 - widths) * np.where(coin(rng, sides), rng.random(sides), coin(rng, sides))
    x = rng.normal(-shift, 1, (3000, covariates))
    ranks = special.ndtr(x[:, :sides])
    x = x[~((ranks > low) & (ranks < low + widths)).all(axis=1)][:1000]
    return trial_of(rng, columns(x), columns(rng.normal(size=(5000, covariates))))


def narrower(rng, covariates=4):
    """A target that crowds the middle of a trial of 500, and so magnifies its chance spaces."""
    x, theirs = rng.normal(size=(500, covariates)), rng.normal(0, 0.6, (3000, covariates))
    return trial_of(rng, columns(x), columns(theirs))


def correlated(rng, covariates=5):
    x = rng.normal(size=(1000, covariates))
    x[:, 1] = 0.97 * x[:, 0] + np.sqrt(1 - 0.97**2) * x[:, 1]
    return trial_of(rng, columns(x), columns(rng.normal(size=(5000, covariates))))


def capped_sum(rng, terms=2):
    """The trial lacks the 10% of the target with the largest sum of some covariates."""
    x = rng.normal(size=(1111, 5))
    x = x[x[:, :terms].sum(axis=1) < special.ndtri(0.9) * np.sqrt(terms)]
    return trial_of(rng, columns(x), columns(rng.normal(size=(5000, 5))))


def mixed_hole(rng):
    """The same among 2 to 8 correlated covariates: rounded, skewed, 0/1 or with levels."""
    count = rng.integers(2, 9)
    sides, kinds = rng.integers(1, min(count, 3) + 1), rng.integers(4, size=count)
    kinds[0] = rng.integers(2)  # a number, whose width gives the hole its size
    z = rng.normal(size=(7000, count)) + rng.uniform(0, 0.7) * rng.normal(size=(7000, 1))
    ranks = z.argsort(axis=0).argsort(axis=0) / len(z)
    inside = np.ones(len(z), bool)
    for at in range(1, sides):
        inside &= (ranks[:, at] < 0.5) == coin(rng, 1)[0]
    width = min(0.1 / inside.mean(), 1)
    low = (1 - width) * rng.choice([0, rng.random(), 1])
    ends = np.quantile(ranks[inside, 0], [low, low + width])
    inside &= (ranks[:, 0] >= ends[0]) & (ranks[:, 0] <= ends[1])
    forms = [
        lambda at: (60 + 30 * z[:, at]).round(),
        lambda at: np.exp(0.4 * z[:, at]),
        lambda at: 1 * (ranks[:, at] < 0.5),
        lambda at: rng.permutation(list("abcdef"))[(ranks[:, at] * 6).astype(int)],
    ]
    people = pd.DataFrame({f"x{at}": forms[kind](at) for at, kind in enumerate(kinds)})
    return trial_of(rng, people[:2000][~inside[:2000]][:1000], people[2000:])


def clusters(rng, cap=np.inf, alike=None):
    """Both samples have 10 to 60 clusters. One number varies within them, and one does not."""
    alike = rng.uniform(0, 0.6) ** 2 if alike is None else alike
    tails, size = rng.choice([3, 30]), rng.integers(20, 120)

    def people(count):
        site = np.repeat(range(count), rng.integers(size // 2, size, count))
        own, shared = rng.normal(size=len(site)), rng.standard_t(tails, count)[site]
        x = np.sqrt(1 - alike) * own + np.sqrt(alike) * shared
        return pd.DataFrame({"x": x, "w": rng.normal(size=count)[site], "site": site})

    trial, target = people(rng.integers(10, 60)), people(rng.integers(10, 60))
    trial = trial[trial.x < cap].assign(a=lambda t: t.site % 2, y=lambda t: rng.normal(size=len(t)))
    samples = [tp.Source(trial, randomized="a", cluster="site"), tp.Target(target, cluster="site")]
    return tp.Study(shifted_diagram(["x", "w"]), samples)
