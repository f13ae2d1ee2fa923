"""The sites' scores in one table, each site with its own effect and that effect's noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from transportability.data import Variable
from transportability.fitting.basis.coordinates import is_number
from transportability.fitting.features import Block
from transportability.fitting.rows import Leverage, Rows, Units, kish, unexplained
from transportability.fitting.tape import Array
from transportability.heterogeneity.drawn import Drawn
from transportability.heterogeneity.scores import SIGNS, Scores

_BORROWED = 10.0  # degrees of freedom, which a site's variance takes from the others'


def overfit(scores: Scores, site: Array) -> list[Array]:
    """For each arm and source row, the share by which its residual must grow to be unbiased (HC2).

    The outcome model leans most on the rows that weigh most, so their residuals understate a site's
    noise. What it takes along a site's own mean doesn't count, since centring allows for that.
    """
    pool, found = scores.pool, []
    ids = np.zeros(pool.units.size)
    ids[pool.index] = site
    whole = replace(pool.units, cluster=ids, stratum=None)
    for outcome in scores.fit.outcomes[-1]:
        gained = np.zeros(len(pool))
        for own in (regression.leverage for regression in outcome.regressions):
            sites = replace(own, rows=replace(own.rows, units=whole))
            shares = [Leverage(each.rows, each.weight).values + 1e-300 for each in (own, sites)]
            within = np.maximum(own.values - sites.values * shares[0] / shares[1], 0)
            gained[scores.places(own.rows)] = unexplained(within) ** -0.5 - 1
        found.append(gained)
    return found


@dataclass(frozen=True, eq=False)
class Site:
    """A site's `rows`, their `scores`, and what fitting the outcome took from their noise.

    `weights` has a column for each arm, of each row's share of it.
    """

    label: Any
    rows: Rows
    scores: Array
    overfit: Array
    weights: Array
    drawn: Drawn

    @classmethod
    def of(
        cls,
        label: Any,
        scores: Scores,
        overfit: Sequence[Array],
        drawn: Drawn,
        at: Array,
        names: Sequence[str],
    ) -> "Site":
        """Each arm's weights are scaled in the site, so its baseline and allocation drop out."""
        pool = scores.pool
        share = (weight := pool.weight.value[at]) / weight.sum()
        own, gained, weights = np.zeros(len(at)), np.zeros(len(at)), []
        for sign, part, more in zip(SIGNS, scores.parts, overfit, strict=True):
            fitted, residuals, weight = (x[at] for x in part)
            weights.append(weight := weight / weight.sum())
            left = weight @ residuals
            own += sign * (fitted + left + weight / share * (residuals - left))
            gained += sign * weight / share * more[at] * (residuals - left)
        counts = None if pool.units.counts is None else pool.counts[at]
        cluster = None if pool.units.cluster is None else drawn.unit[at]
        units = Units(pool.name, None, share, counts, cluster)
        rows = Rows.of(Block({name: pool[name][at] for name in names}, len(at)), units)
        return cls(label, rows, own, gained, np.column_stack(weights), drawn[at])

    @property
    def effect(self) -> float:
        return float(self.rows.shares @ self.scores)

    @property
    def smaller_arm(self) -> float:
        return float((self.rows.counts @ (self.weights > 0)).min())

    def pulls(self, residuals: Array) -> Array:
        """Each row's part of the error in the site's effect."""
        share, whole = self.rows.shares, residuals + self.overfit
        return share * (whole - share @ whole)

    def noise(self, residuals: Array) -> tuple[float, float, float]:
        """A unit's variance, its factor in the mean's variance, and its degrees of freedom.

        Centring each arm shrinks the squares by an amount that its weights fix, and so they do the
        squares' own variance (Bell and McCaffrey 2002).
        """
        rows, drawn = self.rows, self.drawn
        columns, counts = np.column_stack([self.pulls(residuals), self.weights]), rows.counts
        if rows.units.cluster is not None:
            columns, counts = rows.by_unit(columns), np.ones(int(rows.independent))
            drawn = drawn[np.unique(rows.clusters, return_index=True)[1]]
        totals, weights = np.hsplit(columns / counts[:, None], [1])
        # The units' totals have the covariance diag(own) + left @ right.T, were all equally noisy.
        own = (weights**2).sum(axis=1)
        centring = weights * (counts @ weights**2 / 2 - weights)
        left, right = np.hstack([weights, centring]), np.hstack([centring, weights])
        expected, wobble = drawn.moments(own, left, right, counts)
        expected = max(expected, 1e-12 * counts @ own)
        freedom = expected**2 / np.clip(wobble, 1e-300, expected**2)
        squares = counts @ (totals * drawn.centred(totals, counts))[:, 0]
        return squares / expected, counts @ own, freedom


@dataclass(frozen=True, eq=False)
class Sites:
    every: Sequence[Site]
    variables: Sequence[Variable]

    @cached_property
    def ends(self) -> Array:
        return np.cumsum([len(site.rows) for site in self.every])

    @cached_property
    def number(self) -> Array:
        """Each row's site."""
        return np.repeat(np.arange(len(self.every)), np.diff(self.ends, prepend=0))

    @cached_property
    def rows(self) -> Rows:
        """End to end. A site weighs as much as its effective units, whatever its weights' scale."""
        each = [site.rows for site in self.every]
        columns = {v.name: np.concatenate([rows[v.name] for rows in each]) for v in self.variables}
        weight = np.concatenate([rows.shares * kish(rows) for rows in each])
        counts = cluster = None
        if any(rows.units.counts is not None for rows in each):
            counts = np.concatenate([rows.counts for rows in each])
        if any(rows.units.cluster is not None for rows in each):
            source = np.unique([rows.name for rows in each], return_inverse=True)[1]
            cluster = self._drawn.unit * len(each) + source[self.number]
        return Rows.of(Block(columns, len(weight)), Units("", None, weight, counts, cluster))

    @cached_property
    def _drawn(self) -> Drawn:
        each = ((site.drawn.unit, site.drawn.stratum, site.drawn.part) for site in self.every)
        return Drawn(*map(np.concatenate, zip(*each, strict=True)))

    @cached_property
    def effects(self) -> Array:
        return np.array([site.effect for site in self.every])

    @cached_property
    def scores(self) -> Array:
        return np.concatenate([site.scores for site in self.every])

    def noise(self, residuals: Array) -> tuple[Array, Array]:
        """The covariance of the sites' means of the residuals, and each one's degrees of freedom.

        A small site's own variance is erratic, and may have seen no event, so it is drawn toward
        what sites of its design show (Smyth 2004). Sites with the same clusters lend each other
        less, but must agree on the size of what they share, or that would seem to set them apart.
        """
        each, scale, freedom = np.transpose(
            list(map(Site.noise, self.every, np.split(residuals, self.ends[:-1])))
        )
        design = np.array([site.rows.units.cluster is not None for site in self.every]) * 1
        usual = np.bincount(design, freedom * each)[design] / np.bincount(design, freedom)[design]
        correlation = self._correlation(residuals)
        apart = np.bincount(design, freedom / (correlation**2).sum(axis=1))[design]
        borrowed = np.clip(apart - freedom, 0, _BORROWED)
        steadied = (freedom * each + borrowed * usual) / (freedom + borrowed)
        alike = correlation.clip(0)
        shared = (alike - np.eye(len(each))).max(axis=1)
        steadied += shared * (alike @ steadied / alike.sum(axis=1) - steadied)
        # Sites that differ in their effects alone would leave no noise to divide by.
        sd = np.sqrt(np.maximum(scale * steadied, 1e-18 * (self.scores**2).mean() + 1e-300))
        return correlation * sd * sd[:, None], freedom + borrowed

    def _correlation(self, residuals: Array) -> Array:
        """Among those means. Only the sites of one source can share clusters or strata."""
        rows, drawn = self.rows, self._drawn
        is_clustered = rows.units.cluster is not None
        if len({site.rows.name for site in self.every}) > 1 or not (
            is_clustered or drawn.part.any()
        ):
            return np.eye(len(self.every))
        pulls = list(map(Site.pulls, self.every, np.split(residuals, self.ends[:-1])))
        weights = np.vstack([site.weights for site in self.every])
        counts = np.ones(len(rows)) if is_clustered else rows.counts
        return drawn.correlation(self.number, np.concatenate(pulls), weights, counts)

    @cached_property
    def unsupported(self) -> Array:
        """Each site's share beyond a number's range, or at a level, that no other site has."""
        rows, beyond = self.rows, np.zeros(len(self.number), bool)
        for variable in self.variables:
            if is_number(variable, x := rows[variable.name]):
                for side in (x, -x):
                    tops = np.maximum.reduceat(side, np.r_[0, self.ends[:-1]])
                    beyond |= side > np.sort(tops)[-2]
            else:
                codes = np.unique(x, return_inverse=True)[1]
                pairs = np.unique(codes * len(self.every) + self.number)
                beyond |= (np.bincount(pairs // len(self.every)) == 1)[codes]
        return np.bincount(self.number, rows.shares * beyond) / np.bincount(
            self.number, rows.shares
        )
