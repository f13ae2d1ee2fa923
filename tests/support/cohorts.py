"""Cohorts with feedback and informative dropout, whose truth comes from running the strategies."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import transportability as tp

ARROWS = """
l [varying] a [varying, exposure] y [varying, outcome]
{w g} -> {l a y}  l -> {a y}  a -> y
l -> l [lag=1]  a -> l [lag=1]  a -> a [lag=1]
"""
STRATEGIES = {
    "always": 1,
    "never": 0,
    "rule": tp.Strategy(1, when="l > 0"),
    "stay": tp.Strategy(1, when="l > 0.5", stay=True),
    "grace": tp.Strategy(1, when="l > 0.5", stay=True, grace=2),
    "natural": "natural",
}


@dataclass(frozen=True)
class Cohort:
    """Illness l raises the chances of treatment, dropout and the event. Treatment lowers it."""

    periods: int = 12
    habit: float = 2.0  # the log odds of going on as before
    steer: float = 0.6  # and of treatment, for a unit of illness
    threshold: float = 0.0  # and for being above zero
    hazard: float = -3.0
    harm: float = 0.5
    benefit: float = 0.5
    feedback: float = 0.4
    memory: float = 0.6
    bend: float = 0.0
    dropout: float = -3.5
    competing: float = -np.inf
    outcome: str = "event"  # or a value in each period: a "score", or a skewed "cost"

    @classmethod
    def random(cls, rng):
        ranges = {
            "habit": (2, 2.6),
            "steer": (-0.7, 0.7),
            "hazard": (-3.6, -2.6),
            "harm": (0.2, 0.7),
        }
        ranges |= {"benefit": (-0.3, 0.7), "feedback": (0.1, 0.5), "memory": (0.3, 0.8)}
        ranges |= {"bend": (-0.15, 0.15), "dropout": (-4, -3)}
        return cls(**{name: rng.uniform(*ends) for name, ends in ranges.items()})

    @staticmethod
    def people(rng, size, shift=0.0):
        w = 4 * rng.beta(2 + shift, 2, size) - 2
        return pd.DataFrame({"w": w, "g": (rng.random(size) < 0.4 + shift / 5) * 1})

    def run(self, rng, size, *, shift=0.0, strategy=None):
        """Each period's rows. Under a strategy, which may be "natural", nobody drops out."""
        w, g = self.people(rng, size, shift).to_numpy().T
        ill, a, present = rng.normal(size=size), np.zeros(size), np.ones(size, bool)
        since, started = np.full(size, -1), np.zeros(size, bool)
        for t in range(self.periods):
            noise = 0.6 * rng.normal(size=size)
            ill = self.memory * ill + 0.2 * w + 0.1 * g + self.feedback * (0.5 - a) + noise
            odds = self.steer * ill + self.threshold * np.sign(ill) + 0.2 * w - 0.2 * g
            a = rng.random(size) < expit(odds + self.habit * (2 * a - 1) * (t > 0))
            if isinstance(strategy, tp.Strategy):
                holds = pd.DataFrame({"l": ill}).eval(strategy.when).to_numpy()
                since = np.where(since >= 0, since + 1, holds - 1)
                due = since >= 0 if strategy.stay else holds
                a = due & (a | started | (since >= strategy.grace))
                started |= a
            elif strategy in (0, 1):
                a = np.full(size, strategy)
            a = a * 1.0
            odds = self.harm * ill + self.bend * ill**2 + 0.3 * w + 0.3 * g
            odds += self.hazard - self.benefit * a * (1 + 0.4 * w)
            y = self._outcome(rng, odds)
            if self.competing > -np.inf:
                y[(y == 0) & (rng.random(size) < expit(self.competing + 0.4 * ill))] = 2
            columns = {"id": np.arange(size), "t": np.full(size, t), "w": w, "g": g}
            yield {name: x[present] for name, x in (columns | {"l": ill, "a": a, "y": y}).items()}
            present &= (y == 0) | (self.outcome != "event")
            if strategy is None:
                present &= rng.random(size) > expit(self.dropout + 0.6 * ill - 0.4 * a)

    def _outcome(self, rng, odds):
        if self.outcome == "event":
            return (rng.random(len(odds)) < expit(odds)) * 1
        if self.outcome == "cost":
            return rng.gamma(2, np.exp(odds - self.hazard) / 2)
        return rng.normal(odds - self.hazard)

    def rows(self, rng, size):
        periods = list(self.run(rng, size))
        return pd.DataFrame({n: np.concatenate([p[n] for p in periods]) for n in periods[0]})

    @cache  # noqa: B019
    def risks(self, strategy, shift=0.0, cause=1, size=400_000):
        """By the end of each period. For a value, they are its means."""
        periods = self.run(np.random.default_rng(1), size, shift=shift, strategy=strategy)
        if self.outcome != "event":
            return np.array([rows["y"].mean() for rows in periods])
        return np.cumsum([np.count_nonzero(rows["y"] == cause) for rows in periods]) / size

    def study(self, rng, size, *, shift=0.0, **question):
        samples = [tp.Source(self.rows(rng, size), id="id", time="t")]
        samples += [tp.Target(self.people(rng, size, shift))] * bool(shift)
        event = "y" if self.outcome == "event" else None
        return tp.Study(diagram(bool(shift)), samples, event=event, **question)


@cache
def diagram(shifted=False):
    return tp.Diagram(ARROWS + "S [shift] S -> {w g}" * shifted)


def offered(rng, size, *, keenness=1.5, shift=0.0, z=None):
    """Four periods of a trial that offers z. The ill take more treatment, whatever the offer."""
    w, ill, a = Cohort.people(rng, size, shift).w.to_numpy(), np.zeros(size), np.zeros(size)
    is_trial, present, periods = z is None, np.ones(size, bool), []
    z = rng.integers(2, size=size) if is_trial else np.full(size, z)
    for t in range(4):
        ill = 0.6 * ill + 0.3 * w + 0.4 * (0.5 - a) + 0.6 * rng.normal(size=size)
        a = (rng.random(size) < expit(keenness * (2 * z - 1) + 0.6 * ill + 0.5 * a)) * 1
        y = (rng.random(size) < expit(-1.6 + 0.5 * ill + 0.3 * w - 1.2 * a)) * 1
        columns = {"id": np.arange(size), "t": np.full(size, t), "w": w, "z": z, "l": ill}
        periods.append({name: x[present] for name, x in (columns | {"a": a, "y": y}).items()})
        present &= (y == 0) & (rng.random(size) > is_trial * expit(-3 + 0.6 * ill))
    return {name: np.concatenate([period[name] for period in periods]) for name in periods[0]}


@cache
def offered_risk(z, size=200_000, **world):
    return offered(np.random.default_rng(1), size, z=z, **world)["y"].sum() / size


def offered_study(rng, size, keenness=None):
    """With a `keenness`, there is a target that has it, and that records no outcome."""
    arrows = """{l a y} [varying] z [exposure] y [outcome]
    w -> {l y}  l -> {a y}  z -> a -> y  {l a} -> l [lag=1]  a -> a [lag=1]"""
    samples = [tp.Source(pd.DataFrame(offered(rng, size)), id="id", time="t", randomized="z")]
    if keenness is not None:
        rows = pd.DataFrame(offered(rng, size, keenness=keenness, shift=1.0)).drop(columns="y")
        samples.append(tp.Target(rows, id="id", time="t"))
        arrows += " S [shift] S -> {w a}"
    return tp.Study(tp.Diagram(arrows), samples, event="y")


def risky_tails(rng, size=1500):
    """One period, and no effect. In both tails of l the risk is twentyfold, and 97% are treated."""
    ill, g, k = rng.normal(size=size), *rng.integers(2, size=(2, size))
    in_tail = np.abs(ill) > 1.15
    a, y = rng.binomial(1, np.where(in_tail, [[0.97], [0.4]], [[0.4], [0.02]]))
    rows = pd.DataFrame({"id": range(size), "t": 0, "l": ill, "g": g, "k": k, "a": a, "y": y})
    arrows = "a [varying, exposure] y [outcome] {l g k} -> {a y} a -> y"
    return tp.Study(tp.Diagram(arrows), [tp.Source(rows, id="id", time="t")])
