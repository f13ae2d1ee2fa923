"""Jumps in a curve, which a spline would blur, with the doubt about whether and where they are.

Each place for a jump is a model, and so is having none. They are averaged by their posterior
chances, as in the single-effect regression of Wang, Sarkar, Carbonetto and Stephens (2020).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from transportability.fitting.linear import cross, group_totals
from transportability.fitting.rows import Rows, kish
from transportability.fitting.span import Span
from transportability.fitting.tape import Array

PLACES = 4000  # for a jump, so many that hardly a value of the band falls between two
_KEPT = 200  # of them, which stand for the rest
_NO_JUMP = 20  # prior odds, at which noise widens a smooth curve's band by under a tenth
_FEWEST = 4.0  # units' worth of a jump that the other columns must leave, for it to be measured
_MOST = 5  # jumps, each of which costs a few passes over the rows
_HALVINGS = 14  # of a bracket, which leaves far less than a line's width

Part = tuple[Rows, Array]  # rows, and their residuals for the effect and for each arm


@dataclass(frozen=True, eq=False)
class _Jump:
    """For each of its `places`: the chance, the three `heights`, and the first one's variance.

    `blurs` has the coefficients by which the curve's columns already follow a unit jump there.
    """

    places: Array
    chances: Array
    heights: Array
    variances: Array
    blurs: Array

    @property
    def is_likely(self) -> bool:
        return bool(self.chances.sum() > 0.5)

    def missed(self, x: Array, columns: Array) -> Array:
        """By value and place, what the columns miss of a unit jump."""
        return (x[:, None] > self.places) - columns[:, : self.blurs.shape[1]] @ self.blurs.T

    def passed(self, x: Array) -> Array:
        return np.r_[0, self.chances.cumsum()][self.places.searchsorted(x)]

    def mixture(self, x: Array, columns: Array) -> tuple[Array, Array, Array]:
        """Each model's chance, and by value its effect's departure from their mean and variance."""
        missed = np.pad(self.missed(x, columns), ((0, 0), (0, 1)))
        chances = np.r_[self.chances, max(1 - self.chances.sum(), 0)]
        moves = missed * np.r_[self.heights[:, 0], 0]
        return chances, moves - (moves @ chances)[:, None], missed**2 * np.r_[self.variances, 0]


@dataclass(frozen=True, eq=False)
class Jumps:
    """What a curve on the columns `smooth` has left out."""

    smooth: Callable[[Array], Array]
    each: tuple[_Jump, ...] = ()

    @classmethod
    def of(
        cls, name: str, smooth: Callable[[Array], Array], places: Array, parts: Sequence[Part]
    ) -> "Jumps":
        """The curve is a sum of regressions, one for each part. The first is the population's."""

        def beside(others: tuple[_Jump, ...]) -> tuple[Array, Array, Array]:
            columns = cls(smooth, others)._columns
            each = (_heights(rows, rows[name], columns, y, places) for rows, y in parts)
            heights, variances, blurs = zip(*each, strict=True)
            return np.sum(heights, axis=0), np.sum(variances, axis=0), blurs[0]

        found, each = tuple[_Jump, ...](), tuple[_Jump, ...]()
        for _ in range(_MOST):
            if not (new := _weighed(places, *beside(found))).is_likely:
                break
            found += (new,)
            # An earlier one may have been drawn aside by this one, or be only its ripple.
            for _ in found[1:]:
                again = _weighed(places, *beside(found[1:]))
                found = found[1:] + (again,) * again.is_likely
        for jump in found:  # so that each adds just what those before it left
            (heights, _, blurs), at = beside(each), places.searchsorted(jump.places)
            each += (replace(jump, heights=heights[at], blurs=blurs[at]),)
        return cls(smooth, each + (new,) * (not new.is_likely))

    def likelier_than(self, chance: float) -> list[float]:
        """The best place of each jump whose chance is higher."""
        each = (jump for jump in self.each if jump.chances.sum() > chance)
        return [float(jump.places[jump.chances.argmax()]) for jump in each]

    def _columns(self, x: Array) -> Array:
        return np.column_stack([self.smooth(x), *(jump.passed(x) for jump in self.each)])

    def at(self, x: Array) -> tuple[Array, Array]:
        """What they add to each arm's linear predictor, and to the effect's variance."""
        columns, shifts, variance = self._columns(x), np.zeros((2, len(x))), np.zeros(len(x))
        for jump in self.each:
            shifts += (jump.heights[:, 1:].T * jump.chances) @ jump.missed(x, columns).T
            chances, moves, variances = jump.mixture(x, columns)
            variance += (moves**2 + variances) @ chances
        return shifts, variance

    def margins(self, x: Array, se: Array, margin: Array) -> Array:
        """A smooth band's margins below and above, widened to leave out no more of the mixture."""
        columns, se = self._columns(x), se.clip(1e-300)
        reach, margins = margin / se, np.array([margin, margin])
        for jump in self.each:
            chances, moves, variances = jump.mixture(x, columns)
            moves, sds = np.array([-moves, moves]), np.hypot(se[:, None], np.sqrt(variances))
            low, high = np.array([margin, margin]), (moves + reach[:, None] * sds).max(axis=2)
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                beyond = special.ndtr((moves - middle[..., None]) / sds) @ chances
                is_short = beyond > special.ndtr(-reach)
                low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
            margins += low - margin
        return margins


def _weighed(places: Array, heights: Array, variances: Array, blurs: Array) -> _Jump:
    is_open = np.isfinite(variances) & (variances > 0)
    evidence = heights[is_open, 0] ** 2 / variances[is_open] / 2
    chances = special.softmax(np.r_[evidence, np.log(_NO_JUMP * len(places))])[:-1]
    # Drawing by the chances' roots keeps the faint places, which decide the band.
    roots = np.sqrt(chances).cumsum()
    drawn = roots.searchsorted((np.arange(_KEPT) + 0.5) / _KEPT * roots[-1:].sum())
    drawn, times = np.unique(drawn[drawn < len(roots)], return_counts=True)
    kept, at = times * np.sqrt(chances[drawn]), np.flatnonzero(is_open)[drawn]
    kept *= chances.sum() / max(kept.sum(), 1e-300)
    return _Jump(places[at], kept, heights[at], variances[at], blurs[at])


def _heights(
    rows: Rows, x: Array, columns: Callable[[Array], Array], y: Array, places: Array
) -> tuple[Array, Array, Array]:
    """For a jump at each place, beside the columns: its heights, the first's variance, its blur.

    The variance is the score test's, and is infinite where too few units could show the jump.
    """
    matrix, share, cell = columns(x), rows.shares, places.searchsorted(x)

    def beyond(values: Array, weight: Array) -> Array:
        totals = group_totals(cell, len(places) + 1, values, weight)
        return totals[::-1].cumsum(axis=0)[-2::-1]

    span = Span.of(cross(matrix, matrix, share))
    y = y - matrix @ span.solve(matrix.T @ (share[:, None] * y))
    pulls = share * y[:, 0]
    squares = pulls**2 / rows.counts
    mass, noise = beyond(np.column_stack([share, squares]), np.ones(len(x))).T
    totals, meat = beyond(matrix, share), cross(matrix, matrix, squares)
    blurs = span.solve(totals.T).T
    noise += (blurs * (blurs @ meat - 2 * beyond(matrix, squares))).sum(axis=1)
    # Clusters do to a jump's variance what they do to the spline's.
    together = rows.by_unit(matrix * pulls[:, None])
    noise *= np.trace(span.solve(together.T @ together)) / max(np.trace(span.solve(meat)), 1e-300)
    left = mass - (blurs * totals).sum(axis=1)
    is_borne = left * kish(rows) > _FEWEST
    left[~is_borne] = 1
    return beyond(y, share) / left[:, None], np.where(is_borne, noise / left**2, np.inf), blurs
