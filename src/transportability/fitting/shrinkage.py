"""Empirical Bayes: how far each shape of a basis is shrunk, and what the shrinking may hide.

Each shape's prior variance is the basis's own times a multiplier, which MacKay's (1992) update
learns: the shape's sum of squared coefficients over its effective number of parameters. A shape
leans on the others of its kind, so many faint curves are found together, and one strong one alone.

The fit widens the prior of a shape that proves larger than expected, since what is best for
prediction leaves too much bias for an average (Bruns-Smith, Dukes, Feller and Ogburn 2023). The
bias that remains is random under the prior, and joins the variance as noise that no residual shows.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Protocol

import numpy as np

from transportability.fitting.basis import Basis, Shape
from transportability.fitting.basis.clustering import between_clusters, design_effect
from transportability.fitting.basis.fading import fading
from transportability.fitting.newton import Objective, descend, remembering, ridged
from transportability.fitting.rows import Rows, kish
from transportability.fitting.span import Span
from transportability.fitting.tape import Array, Tracked
from transportability.fitting.variance import Noise

_UPDATES = 5  # a fixed number, so that the prior is a smooth function of the data
_CURVED_ANEW = (0, 1, 3)  # a Hessian costs many gradients, and soon settles
_LEANING = 1.0  # the parameters that a shape borrows from its kind, and a kind from `_USUAL`
_USUAL = 0.3  # the multiplier of a kind about which the data say nothing
_MOST_WIDENED = 4.0  # the most by which a large multiplier is widened again for the fit
_DOUBT = 2.0  # on the variance of the bias: faint shapes are learnt too small, and often lean alike
_FREEST = 1e8  # the largest multiplier, which keeps a noiseless fit solvable
_CLEAR = 12.0  # the chi-squared statistic beyond its parameters at which a shape is named


class Likelihood(Protocol):
    """A convex loss per unit of weight. `objective` is in units of `scale`, to be of order one."""

    @property
    def objective(self) -> Objective: ...

    @property
    def scale(self) -> float: ...

    @property
    def reach(self) -> float:
        """See `Link`."""

    def start(self) -> Array: ...

    def noise(self, coefficients: Array, freedom: float) -> tuple[float, float]:
        """The dispersion with so many parameters fitted, and the rows' mean slope."""

    def residuals(self, coefficients: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Prior:
    """Each column's `ridge` per unit of weight, and the `sd` that its coefficient may really have.

    `learnt` is the square of that SD, as a share of the variance that the ridge stands for.
    `clarity` rises from 0 to 1 as the data plainly show a column's shape, and `clear` lists the
    shapes at 1. `start` is near the fit. The interval allows for `doubt` times the variance, and
    the fit has so many effective `parameters`, of which `in_shapes` are beyond the main effects.
    """

    ridge: Array
    sd: Array
    learnt: Array
    clarity: Array
    clear: tuple[Shape, ...]
    start: Array
    doubt: Array | float = 1.0
    parameters: float = 0.0
    in_shapes: float = 0.0

    def hidden(self, name: str) -> Tracked:
        """The true coefficients, as noise. A fit's bias is its ridge's pull on them."""
        sd = self.sd * np.sqrt(self.doubt)
        return Tracked(np.zeros(len(sd)), note=Noise(name, sd, is_bias=True))

    def leaning(self, span: Span) -> Array:
        """The matrix of leverages that unbiases squared residuals, if the learnt prior is right."""
        inverse = span.inverse()
        widened = self.learnt < 1
        rooted = inverse[:, widened] * np.sqrt(self.ridge * (1 - self.learnt))[widened]
        return inverse + np.dot(rooted, rooted.T)


def learn_prior(
    basis: Basis, rows: Rows, likelihood: Likelihood, *, widen: bool = True, least: float = 0.0
) -> Prior:
    """The prior for one fit. Without `widen` it is the best for prediction, not for an average.

    No shape is shrunk further than to the `least` multiplier.
    """
    shape, count = basis.shape, len(basis.shapes)
    kind = np.unique([own.kind for own in basis.shapes], return_inverse=True)[1]
    units = kish(rows)
    free = np.isinf(basis.variance)
    base = np.where(free, 1, basis.variance)
    multiplier, usual = np.ones(count), np.ones(kind.max() + 1)
    coefficients, freedom, crowding = likelihood.start(), 0.0, np.ones(basis.width)
    between, loss = _between_clusters(basis, rows), remembering(likelihood.objective)

    def scales() -> tuple[float, float]:
        """The dispersion, and the squared unit of the prior."""
        dispersion, slope = likelihood.noise(coefficients, freedom / units)
        return dispersion, 1 / (slope / dispersion + likelihood.reach**-2)

    def ridge(times: Array) -> Array:
        return ~free * crowding * dispersion / (units * unit * base * times[shape])

    dispersion, unit = scales()
    if between is not None:  # or the first fit would take the clusters' noise for a shape
        crowding = design_effect(rows, likelihood.residuals(coefficients), between)
    for update in range(_UPDATES):
        penalty = ridge(multiplier)
        objective = ridged(loss, penalty / likelihood.scale)
        if update in _CURVED_ANEW:
            information = loss(coefficients)[2]()
        span = Span.of(information + np.diag(penalty / likelihood.scale))
        coefficients = descend(objective, coefficients, span)
        used = np.maximum(1 - penalty / likelihood.scale * span.inverse_diagonal(), 0)
        freedom = used.sum()
        dispersion, unit = scales()
        if between is not None and not update:
            crowding = design_effect(
                rows, likelihood.residuals(coefficients), between, between @ used
            )
            continue
        size = np.bincount(shape, ~free * coefficients**2 / base / unit, count)
        parameters = np.bincount(shape, ~free * used, count)
        shown = usual * np.bincount(kind, size / multiplier)
        usual = (shown + _LEANING * _USUAL) / (np.bincount(kind, parameters) + _LEANING)
        multiplier = (size + _LEANING * usual[kind]) / (parameters + _LEANING)
        multiplier = np.minimum(multiplier, _FREEST)
    widened = np.maximum(multiplier, least) * np.clip(multiplier, 1, _MOST_WIDENED)
    used_times = widened if widen else multiplier
    evidence = _evidence(basis, span, coefficients) * units * likelihood.scale / dispersion
    clarity = fading(evidence - 2 * np.bincount(shape, used, count), _CLEAR)
    clarity[shape[basis.is_main]] = 0
    return Prior(
        ridge(used_times),
        ~free * np.sqrt(unit * base * multiplier[shape]),
        (multiplier / used_times)[shape],
        clarity[shape],
        tuple(compress(basis.shapes, clarity == 1)),
        coefficients,
        _doubt(basis),
        freedom,
        used[~basis.is_main].sum(),
    )


def _doubt(basis: Basis) -> Array:
    """Shapes add up where they are averaged over, and a dose's are read at a point."""
    doses = set(basis.coordinates.doses)
    adds_up = np.array([doses.isdisjoint(own.names) for own in basis.shapes])[basis.shape]
    return np.where(adds_up & ~basis.is_main, _DOUBT, 1)


def _evidence(basis: Basis, span: Span, coefficients: Array) -> Array:
    """How much each shape varies over the rows, apart from the main effects."""
    gram, shape = span.gram, basis.shape
    plain = np.flatnonzero(basis.is_main)
    parts = np.zeros((len(basis.shapes), basis.width))
    parts[shape, np.arange(basis.width)] = coefficients
    through = parts @ gram
    explained = Span.of(gram[np.ix_(plain, plain)]).solve(through[:, plain].T).T
    return (through * parts).sum(axis=1) - (explained * through[:, plain]).sum(axis=1)


def _between_clusters(basis: Basis, rows: Rows) -> Array | None:
    if rows.units.cluster is None:
        return None
    matrix = rows.block.matrix(basis)
    between = between_clusters(rows, matrix, matrix.gram(rows.shares).diagonal())
    return between if between.any() else None
