"""A sample's covariates as the basis reads them, whatever the response."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, zip_longest

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy import special

from transportability.data import Variable
from transportability.data.distinct import distinct
from transportability.fitting.basis.cells import has_ties
from transportability.fitting.basis.curves import CELLS, Grid, ramps, ranks
from transportability.fitting.basis.fading import WELL_FILLED, fading, leading
from transportability.fitting.features import Block
from transportability.fitting.linear import cross
from transportability.fitting.rows import Rows
from transportability.fitting.tape import Array
from transportability.fitting.terms import number, positions

_WAVES = 6  # half-periods, enough to show that a number has a curve
MOST_RAMPS = 48  # of one number's curve, which bounds the basis's width
_MOST_SHARED = 2000  # values of one number that get an indicator each
_MOST_CONTRASTS = 12  # values of one covariate that enter products
_VARYING_RAMPS = 16  # for a curve that differs by another covariate


@dataclass(frozen=True, eq=False)
class Indicators:
    """A covariate's levels, or the values that many of a number's units share.

    One more column takes every other value. `weights` fade the columns out.
    """

    name: str
    values: Array
    weights: Array
    shares: Array
    are_levels: bool


@dataclass(frozen=True, eq=False)
class Curve:
    """The grid of a number, with its `ranks` in each cell, and tables of functions of them."""

    grid: Grid
    histogram: Array
    ranks: Array
    ramp_count: float

    @classmethod
    def of(cls, x: Array, rows: Rows, count: float) -> "Curve":
        grid = Grid.of(x, None if rows.units.counts is None else rows.counts)
        histogram = np.bincount(grid.cells(x), rows.counts, CELLS)
        return cls(grid, histogram, ranks(histogram), count)

    @cached_property
    def scores(self) -> Array:
        """The normal scores. They are a skewed covariate's logarithm, or the like, unasked."""
        return special.ndtri(self.ranks)

    @cached_property
    def waves(self) -> Array:
        """Cosines of the rank, which are orthonormal where no value is shared."""
        return np.sqrt(2) * chebvander(np.cos(np.pi * self.ranks), _WAVES).T[1:]

    @cached_property
    def _place(self) -> Array:
        # Ranks alone would leave a long tail to one ramp.
        widest = -special.ndtri(0.5 / (self.histogram.sum() + 1))
        return (self.ranks - 0.5 + self.scores / (2 * widest)) / 2

    @cached_property
    def _ramps(self) -> Array:
        return ramps(self._place, self.ramp_count)

    def ramps(self, fewest: float = 0) -> Array:
        return ramps(self._place, fewest) if fewest > self.ramp_count else self._ramps

    def unsloped(self, lines: Array, totals: Array) -> Array:
        """Functions of the number, less their trend. `totals` are its centred sums by cell."""
        return lines - np.outer(lines @ totals / (self._place @ totals + 1e-9), self._place)

    @cached_property
    def centred_ramps(self) -> Array:
        lines = ramps(self._place, _VARYING_RAMPS)
        return lines - (lines @ self.histogram / self.histogram.sum())[:, None]


@dataclass(frozen=True)
class Axis:
    """One line of a `Reading`. A contrast is `scale` × (indicator of `value` - `centre`)."""

    name: str
    kind: str  # "number", "flag" or "contrast"
    centre: float = 0.0
    scale: float = 1.0
    value: float = 0.0
    kurtosis: float = 0.0


@dataclass(eq=False)
class Reading:
    """Some rows in the coordinates: a line of ones and each axis, grid cells, and indicators."""

    lines: Array
    cells: list[Array]
    codes: list[Array]
    _totals: tuple[Array, Array, list[Array]] | None = field(default=None, repr=False)

    def totals(self, weight: Array) -> tuple[Array, list[Array]]:
        """The lines' weighted products and the cells' histograms, which arms share."""
        if self._totals is None or not np.array_equal(self._totals[0], weight):
            matrix, by = self.lines.T, None if (weight == 1).all() else weight
            second = cross(matrix, matrix, by)
            self._totals = weight, second, [np.bincount(at, by, CELLS) for at in self.cells]
        return self._totals[1:]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Numbers come first among the `axes`, each with one of the `curves`. It holds no rows."""

    variables: tuple[Variable, ...]
    axes: tuple[Axis, ...]
    curves: tuple[Curve, ...]
    indicators: tuple[Indicators, ...]
    doses: tuple[str, ...]
    ramp_count: float

    @classmethod
    def of(
        cls, rows: Rows, variables: Sequence[Variable], doses: Sequence[str] = ()
    ) -> "Coordinates":
        """Sizes follow the number of units and of covariates, and never the clusters."""
        share, root = rows.counts / rows.size, np.sqrt(rows.size)
        variables = _informative(rows, variables)
        numbers = [v for v in variables if is_number(v, rows[v.name])]
        count = float(np.clip(root / 2 / max(len(numbers), 1) ** 0.6, 4, MOST_RAMPS))
        most_shared = min(8 * root / max(len(numbers), 1) ** 1.5, _MOST_SHARED)
        axes, curves, others, indicators = [], [], [], []
        for variable in variables:
            name = variable.name
            if variable in numbers:
                atom = number(name, [name], rows[name])
                x = (rows[name] - atom.centre) / atom.scale
                mean = share @ x
                sd = np.sqrt(share @ (x - mean) ** 2) or 1.0
                centre, scale, x = (
                    atom.centre + mean * atom.scale,
                    1 / (sd * atom.scale),
                    (x - mean) / sd,
                )
                axes.append(Axis(name, "number", centre, scale, kurtosis=share @ np.square(x * x)))
                curves.append(Curve.of(x, rows, MOST_RAMPS if name in doses else count))
                own = _shared_values(name, rows, most_shared)
            else:
                values, codes = distinct(rows[name])
                own = Indicators(
                    name, values, np.ones(len(values)), np.bincount(codes, share), True
                )
            if own is not None:
                indicators.append(own)
                others += _contrasts(own)
        axes += others
        return cls(
            tuple(variables), tuple(axes), tuple(curves), tuple(indicators), tuple(doses), count
        )

    def read(self, block: Block) -> Reading:
        return block.once(self, lambda: self._read(block))

    def _read(self, block: Block) -> Reading:
        lines = np.empty((1 + len(self.axes), block.size))
        lines[0], cells = 1, []
        for axis, line, curve in zip_longest(self.axes, lines[1:], self.curves):
            x = block[axis.name]
            np.subtract(x if axis.kind == "number" else x == axis.value, axis.centre, out=line)
            line *= axis.scale
            if curve:  # while the line is in the cache
                cells.append(curve.grid.cells(line))
        codes = [positions(own.values, block[own.name]) + 1 for own in self.indicators]
        return Reading(lines, cells, codes)


def is_number(variable: Variable, values: Array) -> bool:
    """Two numbers are read as levels, which is the same line through them."""
    return variable.levels is None and ((values > values.min()) & (values < values.max())).any()


def _informative(rows: Rows, variables: Sequence[Variable]) -> list[Variable]:
    """All but constants, and columns that repeat an earlier one in other units."""
    varying = [v for v in variables if np.ptp(rows[v.name])]
    if len(varying) < 2:
        return varying or list(variables)
    lines = np.array([(rows[v.name] - rows[v.name][0]) / np.ptp(rows[v.name]) for v in varying])
    is_twin = np.triu(np.abs(np.corrcoef(lines)) > 1 - 1e-12, 1)
    is_same_kind = np.equal.outer(*[[v.levels is None for v in varying]] * 2)
    return list(compress(varying, ~(is_twin & is_same_kind).any(axis=0)))


def _shared_values(name: str, rows: Rows, most: float) -> Indicators | None:
    """Codes, and piles such as that at zero. A value of one cluster alone would be that cluster."""
    if not has_ties(rows, name):
        return None
    values, codes = distinct(rows[name])
    counts = np.bincount(codes, rows.counts)
    weights = fading(rows.support(codes, len(values)), WELL_FILLED) * leading(counts, most)
    if not (kept := weights > 0).any():
        return None
    return Indicators(name, values[kept], weights[kept], counts[kept] / rows.size, False)


def _contrasts(own: Indicators) -> list[Axis]:
    """The commonest values as axes. Two levels need only one, and no level is a reference."""
    if own.are_levels and len(own.values) <= 2:
        return [Axis(own.name, "flag", own.shares[-1], 2.0, own.values[-1])]
    weights = own.weights * leading(own.shares, _MOST_CONTRASTS)
    if not own.are_levels:  # a number's slope already serves its rarer values
        weights = weights * fading(own.shares, 2 / _MOST_CONTRASTS)
    return [
        Axis(own.name, "contrast", share, np.sqrt(2 * weight), value)
        for value, share, weight in zip(own.values, own.shares, weights, strict=True)
        if weight > 0
    ]
