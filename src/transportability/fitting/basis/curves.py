"""Functions of one number, as tables over a fine grid.

A target's mean of any of them then needs only a histogram, and a row's value one look-up.
"""

from dataclasses import dataclass

import numpy as np

from transportability.fitting.tape import Array

_HALF = 1024  # grid cells on each side of a number's middle, far finer than any ramp
CELLS = 2 * _HALF + 1
_ROUNDING = 1e-9  # of a standardised number
_WINDOW = 1 / 8  # the share of the rows on each side of a step that measure its height
_NO_STEP = 200  # prior odds, so that noise leaves the step's column all but flat


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells that are finest near the median, so that a heavy tail leaves the bulk its share."""

    median: float
    spread: float

    @classmethod
    def of(cls, x: Array, counts: Array | None) -> "Grid":
        median = _median(x, counts)
        gaps = np.abs(x - median)
        apart = gaps > _ROUNDING
        if not apart.any():
            return cls(median, 1.0)
        # An irrational factor keeps round numbers off the cells' edges.
        return cls(
            median, np.sqrt(2) * _median(gaps[apart], None if counts is None else counts[apart])
        )

    def cells(self, x: Array) -> Array:
        place = x - self.median
        reach = np.abs(place)
        reach += self.spread
        place /= reach
        place *= _HALF
        place += _HALF + 0.5
        return place.astype(np.intp)


def _median(x: Array, counts: Array | None) -> float:
    if counts is None:
        ordered = np.sort(x)
        return float(ordered[(len(x) - 1) // 2] + ordered[len(x) // 2]) / 2
    order = np.argsort(x)
    passed = counts[order].cumsum()
    return (
        float(sum(x[order[passed.searchsorted(passed[-1] / 2, s)]] for s in ("left", "right"))) / 2
    )


def ranks(histogram: Array) -> Array:
    """Each cell's mid-rank, strictly between 0 and 1."""
    return (histogram.cumsum() - histogram / 2 + 0.5) / (histogram.sum() + 1)


def ramps(place: Array, count: float) -> Array:
    """Lines that each rise over a stretch of `place`. With one ridge they are a random walk.

    `count` needn't be whole: the outer two are then shorter, and have less of the variance.
    """
    half = int(np.ceil(count / 2))
    knots = (np.arange(-half, half + 1) / count).clip(-0.5, 0.5)
    lengths = np.maximum(knots[1:] - knots[:-1], 1e-300)[:, None]
    lines = place - knots[:-1, None]
    np.minimum(np.maximum(lines, 0, out=lines), lengths, out=lines)
    # A walk of unit length varies about its own straight line with a variance of 1/15.
    lines *= np.sqrt(15 / lengths)
    return lines


@dataclass(frozen=True, eq=False)
class Hats:
    """Ramps as sums of linear B-splines, only two of which touch a cell.

    A cell lies some fraction `past` its `knot`, and `heights` has every ramp's at each knot.
    """

    knot: Array
    past: Array
    heights: Array

    @classmethod
    def of(cls, rising: Array, ramps: Array) -> "Hats":
        """The `rising` ramps rise one after another, and `ramps` are any sums of them."""
        low, rise = rising[:, 0], rising[:, -1] - rising[:, 0]
        place = ((rising - low[:, None])[rise > 0] / rise[rise > 0, None]).sum(axis=0)
        knots = np.arange(max((rise > 0).sum(), 1) + 1)
        knot = np.minimum(place.astype(np.intp), knots[-2])
        hats = np.maximum(1 - np.abs(place[:, None] - knots), 0)
        return cls(knot, place - knot, np.linalg.lstsq(hats, ramps.T)[0])


def likely_steps(histograms: Array, residuals: Array) -> Array:
    """For each line of cells, the posterior mean of one step, from its totals of residuals.

    Ramps blur a step, and so leave part of what it confounds. This puts one where it is, as in the
    single-effect regression of Wang, Sarkar, Carbonetto and Stephens (2020). The residuals are
    standardised. The lines are laid end to end, with a place for a step before each filled cell.
    """
    held, size = np.flatnonzero(histograms > 0), histograms[0].sum()
    units, line = histograms.take(held), held // CELLS
    starts, window = line.searchsorted(np.arange(len(histograms))), _WINDOW * size
    passed, sums = (np.concatenate([[0], x.cumsum()]) for x in (units, residuals.take(held)))
    at, sum_at = passed[:-1], sums[:-1]
    within = at - at[starts][line]
    below, above = np.minimum(within, window), np.minimum(size - within, window)
    prior = (units + np.roll(units, 1)) * (below * above / window**2) ** 2 / (2 * size)
    below[starts] = 1  # nothing precedes a line's first cell, so its prior is zero
    before = (sum_at - np.interp(at - below, passed, sums)) / below
    after = (np.interp(at + above, passed, sums) - sum_at) / above
    evidence = (after - before) ** 2 / (1 / below + 1 / above) / 2
    evidence[starts] = 0
    most = np.maximum.reduceat(evidence, starts)
    odds = prior * np.exp(evidence - most[line])
    odds /= (np.add.reduceat(odds, starts) + _NO_STEP * np.exp(-most))[line]
    cells, ends = np.arange(CELLS, dtype=float), [*starts[1:], len(held)]
    return np.array(
        [
            np.interp(cells, held[a:b] % CELLS, odds[a:b].cumsum())
            for a, b in zip(starts, ends, strict=True)
        ]
    )
