"""What a propensity tells the outcome models: the shapes that sway treatment are those to follow.

Shrinking an outcome model leaves a little of each shape. Where the same shapes drive treatment,
those remnants all push one way (Hahn, Murray and Carvalho 2020). With the propensity's fitted log
odds as a column that is all but free, their expected sum is zero. What both fits miss joins the
variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from transportability.fitting.basis import (
    Basis,
    Coordinates,
    Predictor,
    Screen,
    Selection,
    expand_screened,
)
from transportability.fitting.linear import quadratic_forms
from transportability.fitting.links import LOGIT
from transportability.fitting.regression import prior_for
from transportability.fitting.rows import Rows, kish
from transportability.fitting.shrinkage import Prior
from transportability.fitting.tape import Array

# Both were tuned on `tests/support/worlds.py`.
_ALIKE = 0.4  # twice the squared correlation of the two fits' errors, as both arms' biases add
_UNSEEN = 40.0  # the product of the parameters in shapes that are too faint for either to see


@dataclass(frozen=True, eq=False)
class _Propensity:
    screen: Screen
    y: Array
    basis: Basis
    prior: Prior

    @cached_property
    def selection(self) -> Selection:
        basis, prior = self.basis, self.prior
        shapes, read = prior.start * ~basis.is_main, basis.coordinates.read
        form, more = _unpaired(basis, prior, self.screen.rows, self.y)
        predictors = [Predictor(lambda block: block.matrix(basis) @ shapes)]
        if more:  # their scale is rough, so an outcome model gives them a slope of their own
            predictors.append(Predictor(lambda block: quadratic_forms(read(block).lines.T, form)))
        return Selection(self.screen, tuple(predictors), prior.in_shapes + more)


def selection_of(
    coordinates: Coordinates, rows: Rows, among: Rows | None, arms: Sequence[Screen] = ()
) -> Selection | None:
    """How `rows` were chosen from those that they are `among`, if they aren't all of them.

    `arms` look at the response in each part of those, such as these rows.
    """
    if among is None or len(among) == len(rows):
        return None
    found = _learnt(coordinates, among, np.isin(among.index, rows.index) * 1.0).selection
    return replace(found, others=tuple(arm for arm in arms if arm.rows is not rows))


def remainder(selection: Selection, rows: Rows, prior: Prior, residuals: Array) -> float:
    """The SD of the bias from shapes that both the propensity and the fit to `rows` miss.

    That bias is the product of their errors (Robins, Li, Tchetgen and van der Vaart 2008), and the
    square of each error is about its fit's effective parameters over its units.
    """
    missed = prior.in_shapes * (_ALIKE * selection.parameters + _UNSEEN / (1 + prior.in_shapes))
    unchosen = 1 - rows.size / selection.screen.rows.size
    return float(np.sqrt(missed * unchosen * rows.shares @ residuals**2) / rows.size)


def learn_propensity(coordinates: Coordinates, rows: Rows, y: Array) -> tuple[Basis, Prior]:
    """The basis and prior for the log odds of `y`."""
    found = _learnt(coordinates, rows, y)
    sign = 1 if np.array_equal(found.y, y) else -1
    return found.basis, replace(found.prior, start=sign * found.prior.start)


def _learnt(coordinates: Coordinates, rows: Rows, y: Array) -> _Propensity:
    """Of `y` or its complement: once, for the weights and for the outcome models of both arms."""

    def learn() -> _Propensity:
        basis = expand_screened(screen := Screen.of(coordinates, rows, y))
        return _Propensity(screen, y, basis, prior_for(rows, basis, y, LOGIT, widen=False))

    return rows.block.once((coordinates, rows.weight, np.abs(y - y[0].round()).tobytes()), learn)


def _unpaired(basis: Basis, prior: Prior, rows: Rows, y: Array) -> tuple[Array, float]:
    """The products that the basis had no room for, and their effective parameters.

    Each is fitted alone, under the others' prior.
    """
    lines, (low, high) = basis.coordinates.read(rows.block).lines, np.sort(basis.pairs).T
    lacking = np.zeros((len(lines),) * 2)
    if not len(products := np.flatnonzero((low > 0) & (low < high))):
        return lacking, 0
    base, learnt = basis.variance[products], prior.sd[products] ** 2
    usual, full = np.exp(np.average(np.log(learnt / base), weights=base)), np.median(base)
    names = [axis.name for axis in basis.coordinates.axes]
    lacking[1:, 1:] = full * np.triu(np.not_equal.outer(names, names))
    lacking[low[products], high[products]] -= np.minimum(base, full)
    if not lacking.any():
        return lacking, 0
    chance, slope = LOGIT.parts(rows.block.matrix(basis) @ prior.start)
    units, squares = rows.shares * kish(rows), np.square(lines)
    pulls, sizes = (
        (lines * (units * (y - chance))) @ lines.T,
        (squares * (units * slope)) @ squares.T,
    )
    variance = lacking / (1 / usual + lacking * sizes)
    return variance * pulls, (variance * sizes).sum()
