"""A regression model with every choice made, so that a fit to other weights makes none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from transportability.fitting.basis import Basis, Coordinates, Screen, expand
from transportability.fitting.basis.cells import FilledCells
from transportability.fitting.confounding import learn_propensity, remainder, selection_of
from transportability.fitting.extrapolation import Overshoot
from transportability.fitting.features import Function
from transportability.fitting.links import IDENTITY, LOGIT, Link, natural_link
from transportability.fitting.regression import Regression, prior_for, regress
from transportability.fitting.rows import Rows
from transportability.fitting.shrinkage import Prior
from transportability.fitting.tape import Array, Value
from transportability.fitting.terms import Terms

_MOST_LEANT = 0.5  # a leverage past which its first order says little


@dataclass(frozen=True, eq=False)
class Model:
    """`enlargement` has a factor for the residual of each of the sample's rows.

    An average of the fit may be off by a bias that no weights remove, whose SD is the `remainder`.
    """

    terms: Terms | Basis
    link: Link = IDENTITY
    prior: Prior | None = None
    cells: FilledCells | None = None
    enlargement: Array | None = None
    overshoot: Overshoot | None = None
    remainder: float = 0.0

    def fit(self, rows: Rows, y: Value) -> tuple[Function, Regression]:
        """The mean of `y` as a function of a row, and the regression behind it."""
        regression = regress(rows, self.terms, y, self.link, prior=self.prior)
        function = regression.function
        if self.overshoot:
            function = self.overshoot.doubted(function, rows.name)
        return self.cells.corrected(function, rows, y) if self.cells else function, regression


def outcome_model(
    coordinates: Coordinates,
    rows: Rows,
    y: Array,
    *,
    bounded: bool,
    signed: bool = False,
    among: Rows | None = None,
    arms: Sequence[Screen] = (),
) -> Model:
    """The default model of a mean that will be averaged. See `selection_of` for the last two.

    A `bounded` y is a chance. A `signed` one could be negative, even if these values aren't.
    """
    basis = expand(coordinates, rows, y, selection := selection_of(coordinates, rows, among, arms))
    link = IDENTITY if signed and not bounded else natural_link(y, rows.shares, bounded=bounded)
    cells = FilledCells.of(rows, coordinates.variables)
    prior = prior_for(rows, basis, y, link)
    # A well-filled cell keeps its own mean, so nothing of the fit's is left there to correct.
    modelled = 1 - cells.trust_in(rows) if cells else np.ones(len(rows))
    overshoot = None if link is LOGIT else Overshoot.of(rows, y, basis, prior)
    model = Model(basis, link, prior, cells, _enlargement(rows, prior, modelled), overshoot)
    if selection is None:
        return model
    residuals = y - link.parts(rows.block.matrix(basis) @ prior.start)[0]
    return replace(model, remainder=remainder(selection, rows, prior, modelled * residuals))


def _enlargement(rows: Rows, prior: Prior, modelled: Array) -> Array | None:
    """A fit shrinks the residuals of heavy units most, by their leverage. This undoes the excess.

    Where weights go with the outcome, as those of blocks do, an average would else lean toward the
    light units, by the order of parameters over units.
    """
    if not np.ptp(own := rows.shares / rows.counts):
        return None
    excess = max(prior.parameters - 1, 0) * (own - 1 / rows.size)
    factors = np.ones(rows.units.size)
    factors[rows.index] += np.clip(excess, -_MOST_LEANT, _MOST_LEANT) * modelled
    return factors


def propensity_model(coordinates: Coordinates, rows: Rows, y: Array) -> Model:
    """The default model of a chance that will be divided by, and so must not follow noise."""
    basis, prior = learn_propensity(coordinates, rows, y)
    return Model(basis, LOGIT, prior)
