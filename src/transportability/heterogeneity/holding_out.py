"""Each site's effect as the other sites predict it, from one fit.

The scores are regressed on the default basis, with main effects free and the other shapes shrunk.
A site adds its own sums to that regression, so holding it out only subtracts them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from transportability.fitting.basis import Coordinates, expand
from transportability.fitting.linear import dense, group_totals
from transportability.fitting.rows import kish
from transportability.fitting.tape import Array
from transportability.heterogeneity.sites import Sites
from transportability.heterogeneity.sparse import Moments, Shapes, design_effects, sparse_fit

_MOST_ROWS = 100_000  # for the slopes, whose error from so many is slight, and is counted anyway
_FREE = (
    1e-8  # the ridge of a main effect, which keeps solvable one that no site shows within itself
)
_FAINT = 1e-4  # the share of its own data that a column must follow, to be worth carrying


@dataclass(frozen=True, eq=False)
class HeldOut:
    """By site: its own effect, the one `transported` to it, and the variances of both.

    `noise` is the covariance of the sites' own effects, which may share clusters or strata.
    `adjusted` is its own effect less what slopes from within the sites explain. Of its
    `covariance`, the part `unknown` stands for slopes that only the sites' means can show.
    """

    observed: Array
    noise: Array
    freedom: Array
    transported: Array
    transported_variance: Array
    difference_variance: Array
    adjusted: Array
    covariance: Array
    unknown: Array

    @property
    def variance(self) -> Array:
        return self.noise.diagonal()

    @classmethod
    def of(cls, sites: Sites, seed: int) -> "HeldOut":
        slopes = _Slopes.of(sites, seed)
        noise, freedom = sites.noise(slopes.residuals)
        noise *= slopes.inflation
        means, effects = slopes.means, sites.effects
        transported, shares, variance = map(
            np.array, zip(*_predictions(slopes, effects), strict=True)
        )
        shared = shares @ noise
        variance += (shared * shares).sum(axis=1)
        coefficients, precision = slopes.without(None)
        through = np.linalg.solve(precision, means.T)
        return cls(
            effects,
            noise,
            freedom,
            transported,
            variance,
            variance + noise.diagonal() - 2 * shared.diagonal(),
            effects - means @ coefficients,
            noise + means @ through,
            through.T @ (through * slopes.free[:, None]),
        )

    @classmethod
    def pooled(cls, each: Sequence["HeldOut"]) -> "HeldOut":
        """Over imputations, by Rubin's rules."""
        stacked = {f.name: np.array([getattr(one, f.name) for one in each]) for f in fields(cls)}
        means = {name: values.mean(axis=0) for name, values in stacked.items()}
        if len(each) > 1:
            added = {n: (1 + 1 / len(each)) * x.var(axis=0, ddof=1) for n, x in stacked.items()}
            means["noise"] += np.diag(added["observed"])
            means["difference_variance"] += added["observed"] + added["transported"]
            means["transported_variance"] += added["transported"]
            means["covariance"] += np.diag(added["adjusted"])
        return cls(**means)


def _predictions(slopes: "_Slopes", effects: Array) -> Iterator[tuple[float, Array, float]]:
    """Each site's, the other sites' shares in it, and the variance that the slopes add.

    As in `estimate`, the other sites count by their units.
    """
    lines = np.column_stack([np.ones(len(effects)), slopes.means])
    weighted = lines * slopes.weights[:, None]
    between, pull = weighted.T @ lines, weighted.T @ effects
    for at, line in enumerate(lines):
        coefficients, precision = slopes.without(at)
        information = between - np.outer(weighted[at], line)
        information[1:, 1:] += precision
        along = np.linalg.solve(information, line)
        shares = weighted @ along
        shares[at] = 0
        yield (
            along @ (pull - weighted[at] * effects[at]) + along[1:] @ precision @ coefficients,
            shares,
            along[1:] @ precision @ along[1:],
        )


@dataclass(frozen=True, eq=False)
class _Slopes:
    """The regression within sites. `means` are the sites' own, of the columns that it keeps.

    `weights` are those means' precisions, were all units equally noisy.
    `parts` has each site's weighted columns and scores, both centred. `scale` turns their sums into
    precisions, and `inflation` undoes the residuals' shrinking.
    """

    means: Array
    weights: Array
    residuals: Array
    parts: Sequence[Array]
    sums: Array
    ridge: Array
    scale: Array
    free: Array
    inflation: float = 1.0

    @classmethod
    def of(cls, sites: Sites, seed: int) -> "_Slopes":
        rows, site, count = sites.rows, sites.number, len(sites.every)
        mass = np.bincount(site, rows.shares)
        y, none = sites.scores - sites.effects[site], np.empty(0)
        if not sites.variables or not y.any():
            parts = [np.zeros((1, 1))] * count
            return cls(np.empty((count, 0)), mass, y, parts, parts[0], none, none, none)
        basis = expand(Coordinates.of(rows, sites.variables), rows, y)
        matrix = rows.block.matrix(basis)
        means = group_totals(site, count, matrix, rows.shares / mass[site])
        kept = np.random.default_rng(seed).random(len(rows)) * len(rows) < _MOST_ROWS
        some, own = rows.where(kept), y[kept]
        x, share, units = (
            dense(some.block.matrix(basis)) - means[site[kept]],
            some.shares,
            kish(some),
        )
        rooted = np.column_stack([x, own]) * np.sqrt(share)[:, None]
        sums = np.dot(rooted.T, rooted)
        gram, totals = sums[:-1, :-1], sums[-1, :-1]
        crowding = design_effects(some, x, np.zeros(basis.width), gram, own)
        shapes = Shapes.of(basis)
        ridge = sparse_fit(Moments(gram, totals, sums[-1, -1], units, crowding), shapes).ridge
        is_main = basis.is_main
        ridge[is_main] = _FREE
        at = np.flatnonzero((is_main | (gram.diagonal() > _FAINT * ridge)) & (shapes.weight > 0))
        inverse = np.linalg.inv(gram[np.ix_(at, at)] + np.diag(ridge[at]))
        coefficients = np.zeros(basis.width)
        coefficients[at] = inverse @ totals[at]
        residuals = y - matrix @ coefficients + (means @ coefficients)[site]
        used = len(at) - ridge[at] @ inverse.diagonal()
        inflation = units / max(units - used, 1)
        noise = max(rows.shares @ residuals**2 * inflation, 1e-12 * sums[-1, -1])
        scale, columns = np.sqrt(units / noise / crowding[at]), np.r_[at, -1]
        return cls(
            (means - mass @ means)[:, at],
            mass * kish(rows) / noise,
            residuals,
            np.split(rooted[:, columns], np.searchsorted(site[kept], np.arange(1, count))),
            sums[np.ix_(columns, columns)],
            ridge[at],
            scale,
            is_main[at] * _FREE * scale**2,
            inflation,
        )

    def without(self, site: int | None) -> tuple[Array, Array]:
        """The coefficients and their precision, from all the other sites."""
        sums = self.sums if site is None else self.sums - self.parts[site].T @ self.parts[site]
        gram = sums[:-1, :-1] + np.diag(self.ridge)
        return np.linalg.solve(gram, sums[-1, :-1]), gram * self.scale * self.scale[:, None]
