"""Doubt about a fit where its shapes carry it past every outcome that was seen.

Squares and products grow fastest in a heavy tail, where no data say whether the truth levels off.
The fit is left as it is, and what lies past the outcomes joins the variance as a bias.
"""

from dataclasses import dataclass

import numpy as np

from transportability.fitting.basis import Basis
from transportability.fitting.features import Function
from transportability.fitting.rows import Rows
from transportability.fitting.shrinkage import Prior
from transportability.fitting.tape import Array, Tracked, Value, plain
from transportability.fitting.variance import Noise


@dataclass(frozen=True)
class Overshoot:
    """The outcomes' range, and the SD of the share of a fit beyond it that may be false."""

    low: float
    high: float
    sd: float

    @classmethod
    def of(cls, rows: Rows, y: Array, basis: Basis, prior: Prior) -> "Overshoot":
        """That share is the shapes' part in the fit, so a straight line is trusted."""
        matrix = rows.block.matrix(basis)
        parts = (matrix @ (prior.start * own) for own in (basis.is_main, ~basis.is_main))
        straight, bent = (rows.shares @ (part - rows.shares @ part) ** 2 for part in parts)
        return cls(y.min(), y.max(), np.sqrt(bent / (straight + bent)) if bent else 0.0)

    def doubted(self, function: Function, name: str) -> Function:
        def mark(fit: Value, false: Value) -> Tracked:
            values = plain(fit)

            def pullback(derivative: Array) -> tuple[Array, Array]:
                beyond = values - values.clip(self.low, self.high)
                return derivative, np.array([derivative @ beyond])

            return Tracked(values, (fit, false), pullback)

        return function.then(mark, Tracked(np.zeros(1), note=Noise(name, self.sd, is_bias=True)))
