"""A quick look at what a linear fit leaves: which curves and products stand out, each taken alone.

It decides only where the basis spends its columns. How large a shape is, the fit learns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from transportability.fitting.basis.coordinates import Coordinates, Reading
from transportability.fitting.basis.curves import CELLS
from transportability.fitting.basis.fading import fading
from transportability.fitting.basis.pursuit import LinearFit
from transportability.fitting.rows import Rows
from transportability.fitting.tape import Array


@dataclass(frozen=True, eq=False)
class Screen:
    coordinates: Coordinates
    rows: Rows
    reading: Reading
    fit: LinearFit

    @classmethod
    def of(cls, coordinates: Coordinates, rows: Rows, y: Array) -> "Screen":
        reading = coordinates.read(rows.block)
        return cls(coordinates, rows, reading, LinearFit.of(reading.lines, rows.counts, y))

    @cached_property
    def _waves(self) -> list[Array]:
        """For each number, the residuals' z-score along each of its waves."""
        pulls = self.fit.counts * self.fit.residuals / np.sqrt(self.fit.counts.sum())
        return [
            curve.waves @ np.bincount(cells, pulls, CELLS)
            for curve, cells in zip(self.coordinates.curves, self.reading.cells, strict=True)
        ]

    @cached_property
    def bends(self) -> Array:
        """For each number, the chi-squared statistic of a curve, beyond what chance would give."""
        return np.maximum([z @ z - len(z) for z in self._waves], 0)

    @cached_property
    def products(self) -> tuple[Array, Array]:
        """Each product's slope, and its chi-squared statistic."""
        lines, counts, residuals = self.fit.lines, self.fit.counts, self.fit.residuals
        squares, pulls = np.square(lines), (lines * (counts * residuals)) @ lines.T
        noise, size = (
            np.maximum((squares * by) @ squares.T, 1e-9) for by in (counts * residuals**2, counts)
        )
        return pulls / size, pulls**2 / noise

    @cached_property
    def cleared(self) -> LinearFit:
        """The fit, less the curves and products that stand out, which would pass for thresholds."""
        lines, slopes = self.fit.lines, self.products[0] * standing_out([self])
        shapes = np.einsum("ji,ji->i", slopes / 2 @ lines, lines)
        root, curves = np.sqrt(self.fit.counts.sum()), self.coordinates.curves
        for z, curve, cells in zip(self._waves, curves, self.reading.cells, strict=True):
            if clarity := fading(z @ z, 4 * len(z)):
                shapes += (clarity / root * z @ curve.waves)[cells]
        return self.fit.less(shapes) if shapes.any() else self.fit


def standing_out(screens: Sequence[Screen]) -> Array:
    """For each two lines, the chance that their covariates' product is one of a few strong ones.

    The evidence is summed over a covariate's levels, and over screens of independent responses.
    """
    names = [axis.name for axis in screens[0].coordinates.axes]
    is_same = np.pad(np.equal.outer(names, names), (1, 0))
    lines = np.maximum(is_same.sum(axis=1), 1)
    freedom = len(screens) * np.outer(lines, lines)
    ratio = np.maximum(is_same @ sum(s.products[1] for s in screens) @ is_same / freedom, 1)
    log_odds = freedom * (ratio - 1 - np.log(ratio)) / 2 - 2 * np.log(len({*names}) or 1)
    return fading(expit(log_odds), 1) * ~is_same
