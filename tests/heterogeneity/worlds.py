"""Random studies whose conditional effects are known: a number, a correlated one and a flag."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import transportability as tp

DESIGNS = ("trial", "observational", "binary", "survival", "clusters", "weights")
SHAPES = (
    lambda u, z: u,
    lambda u, z: z,
    lambda u, z: (u**2 - 1) / 2,
    lambda u, z: np.sin(1.5 * u) * 1.4,
    lambda u, z: np.tanh(2 * u) + u * z / 2,
    lambda u, z: np.logaddexp(0, 2 * u) - 1 + z / 2,
)
NODES, MASSES = np.polynomial.hermite_e.hermegauss(21)
HORIZON = 1.0


@dataclass(frozen=True)
class World:
    """`age` is 60 + 10u. In the target z goes with u by `slope`, and in the source against it."""

    design: str
    shape: int
    strength: float
    average: float
    slope: float
    shift: float
    jumps: tuple[tuple[float, float], ...] = ()  # in the effect: each one's place in u, and height

    @classmethod
    def random(cls, rng, design, strength=None):
        strength = rng.uniform(0.15, 1) if strength is None else strength
        shape, average = rng.integers(len(SHAPES)), rng.choice([0, 0.15, -0.3, 0.6])
        return cls(design, shape, strength, average, *rng.uniform([0.1, -0.4], [0.4, 0.4]))

    @property
    def keywords(self):
        return {"horizon": HORIZON} if self.design == "survival" else {}

    def mean(self, u, z, flag, a, apart=0.0):
        """Risks are linear in the effect, so that an effect of no `strength` is a constant."""
        base = 0.5 * u + 0.4 * z + 0.3 * np.cos(z) + 0.5 * flag
        effect = self.average + self.strength * SHAPES[self.shape](u, z) + apart
        effect += sum(height * (u > place) for place, height in self.jumps)
        if self.design in ("binary", "survival"):
            return 0.3 + 0.3 * expit(base) + a * 0.28 * np.tanh(effect)
        return base + a * effect

    def effect(self, frame, apart=0.0):
        u, z = (frame["age"].to_numpy() - 60) / 10, frame["z"].to_numpy()
        return self.mean(u, z, 0, 1, apart) - self.mean(u, z, 0, 0)

    def arm(self, ages, a):
        u = (np.asarray(ages)[:, None] - 60) / 10
        z = self.slope * u + 0.2 + 0.8 * NODES
        return (0.4 * self.mean(u, z, 0, a) + 0.6 * self.mean(u, z, 1, a)) @ MASSES / MASSES.sum()

    def curve(self, ages):
        return self.arm(ages, 1) - self.arm(ages, 0)

    def target(self, rng, size):
        u = rng.normal(self.shift, 0.85, size)
        z = self.slope * u + 0.2 + 0.8 * rng.normal(size=size)
        return pd.DataFrame({"age": 60 + 10 * u, "z": z, "flag": rng.binomial(1, 0.6, size)})

    def source(self, rng, size, shift=0.0, apart=0.0, baseline=0.0, uptake=0.0):
        """The last four may have a value for each row, to set sites apart."""
        u, flag = rng.normal(shift, 1, size), rng.binomial(1, 0.4, size)
        z = rng.normal(size=size) - 0.1 * u
        frame = pd.DataFrame({"age": 60 + 10 * u, "z": z, "flag": flag})
        confounding = (self.design == "observational") * (0.4 * u + 0.5 * z - 0.4 * flag)
        a, noise = rng.binomial(1, expit(confounding + uptake + 0 * u)), rng.normal(size=size)
        if self.design == "clusters":
            frame["ward"] = ward = np.arange(size) // 5
            a, noise = ward % 2, 0.8 * noise + 0.6 * rng.normal(size=size)[ward]
        if self.design == "weights":  # those whom the drug helps more were sampled more
            keen = rng.binomial(1, 0.7, size)
            frame["w"], noise = np.where(keen, 1 / 0.7, 1 / 0.3), noise + a * (keen - 0.5)
        mean = self.mean(u, z, flag, a, apart)
        if self.design == "survival":
            time = rng.exponential(-HORIZON / np.log1p(-mean))
            lost = rng.exponential(3 * np.exp(-0.3 * u + baseline / 2))
            return frame.assign(a=a, y=np.minimum(time, lost), died=(time <= lost) * 1)
        y = rng.binomial(1, mean) if self.design == "binary" else mean + noise + baseline
        return frame.assign(a=a, y=y)

    def study(self, source, target, **design):
        arrows = " {age z flag} -> a" * (self.design == "observational")
        diagram = (
            "a [exposure] y [outcome] S [shift] S -> {age z flag} age -> z {a age z flag} -> y"
        )
        design |= {"clusters": {"cluster": "ward"}, "weights": {"weights": "w"}}.get(
            self.design, {}
        )
        samples = [tp.Source(source, randomized=() if arrows else "a", **design)]
        samples += [] if target is None else [tp.Target(target)]
        event = "died" if self.design == "survival" else None
        return tp.Study(tp.Diagram(diagram + arrows), samples, event=event)

    def draw(self, rng, size=1200):
        return self.study(self.source(rng, size), self.target(rng, 2 * size))

    def sites(self, rng, sizes, between):
        """Sites differ in age, baseline and uptake, and in their effects by an SD of `between`."""
        site = np.repeat(np.arange(len(sizes)), sizes)
        each = rng.normal(size=(4, len(sizes))) * [[0.4], [between], [0.7], [0.3]]
        return self.source(rng, len(site), *each[:, site]).assign(site=site)


def true_gain(benefit, treated, budget=1.0):
    return np.mean(benefit * np.asarray(treated, float)) - max(budget * benefit.mean(), 0)


SHARING = ("strata within sites", "strata across sites", "clusters across sites", "both")


def sharing_sites(rng, sharing, sites, groups, size, sd, between=0.0, attend=1.0):
    """The effect differs by `sd` between groups, which have `size` rows at each site they `attend`.

    It averages zero over a site's strata, and over all clusters that might have been drawn.
    """
    site, group = np.indices((sites, groups, size))[:2].reshape(2, -1)
    effects, design = rng.normal(0, sd, groups), {"strata": "group"}
    if sharing in ("clusters across sites", "both"):
        kept = ((rng.random((sites, groups)) < attend) | (np.arange(groups) < 4))[site, group]
        site, group, design = site[kept], group[kept], {"cluster": "group"}
    else:
        effects -= effects.mean()
    effect, area = effects[group], group // 2
    if sharing == "strata within sites":
        group = group + site * groups
    elif sharing == "strata across sites":
        site = rng.permutation(site)
    elif sharing == "both":
        design["strata"] = "area"
    effect = effect + rng.normal(0, between, sites)[site]
    a, x = rng.integers(2, size=len(site)), rng.normal(size=len(site))
    y = x + (a - 0.5) * effect + rng.normal(size=len(site))
    frame = pd.DataFrame({"site": site, "group": group, "area": area, "a": a, "x": x, "y": y})
    diagram = tp.Diagram("a [exposure] y [outcome] {a x} -> y")
    return tp.Study(diagram, [tp.Source(frame, randomized="a", **design)])
