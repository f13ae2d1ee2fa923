"""The spread between some sites' effects: a random-effects meta-analysis with correlated errors.

Cochran's Q, as a function of the variance between sites, gives the test, the estimate (Paule and
Mandel 1982), its interval (Viechtbauer 2007), and the distribution over which a prediction interval
is averaged (Nagashima, Noma and Furukawa 2019). Plugging in one estimate would cover too seldom.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from transportability.estimation.results.heterogeneity import Heterogeneity
from transportability.fitting.tape import Array

_QUANTILES = (np.arange(400) + 0.5) / 400  # enough for the tails of a 99% interval
_HALVINGS = 50  # of a bracket, which leaves rounding


@dataclass(frozen=True, eq=False)
class Between:
    """Q is the sum of `squares` / (1 + variance × `gains`), on so many degrees of `freedom`."""

    squares: Array
    gains: Array
    freedom: float

    @classmethod
    def of(cls, values: Array, covariance: Array, unknown: Array | None = None) -> "Between":
        """The `unknown` part of the covariance stands for free parameters, which use up freedom."""
        contrasts = np.linalg.qr(np.ones((len(values), 1)), "complete")[0][:, 1:]
        variances, axes = np.linalg.eigh(contrasts.T @ covariance @ contrasts)
        variances = np.maximum(variances, 1e-15 * variances.max())
        whitening = (contrasts @ axes).T / np.sqrt(variances)[:, None]
        used = 0.0 if unknown is None else ((whitening @ unknown) * whitening).sum()
        return cls((whitening @ values) ** 2, 1 / variances, float(len(variances) - used))

    def test(self, variances: Array, freedom: Array) -> Heterogeneity:
        """Welch's (1951), which allows for the sites' variances being estimates."""
        count, weights = self.freedom + 1, 1 / variances
        doubt = ((1 - weights / weights.sum()) ** 2 / freedom).sum() / (count**2 - 1)
        ratio = self.squares.sum() / self.freedom / (1 + 2 * max(count - 2, 0) * doubt)
        p = float(special.fdtrc(self.freedom, 1 / (3 * doubt), ratio))
        whole = max(round(self.freedom), 1)
        return Heterogeneity(float(special.chdtri(whole, p) if p else self.squares.sum()), whole, p)

    def _variances(self, goals: Array) -> Array:
        """Those at which Q has these values, or zero where it is lower already."""
        low, high = np.zeros(len(goals)), np.sqrt((self.squares / self.gains).sum() / goals)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_over = (1 / (1 + middle[:, None] ** 2 * self.gains)) @ self.squares > goals
            low, high = np.where(is_over, middle, low), np.where(is_over, high, middle)
        return low**2

    def sds(self, level: float) -> list[float]:
        """The SD between sites, and the ends of its interval."""
        ends = special.chdtri(self.freedom, np.array([1 - level, 1 + level]) / 2)
        return np.sqrt(self._variances(np.r_[self.freedom, ends])).tolist()

    def plausible(self) -> Array:
        """Equally likely variances between sites, given the data."""
        return self._variances(special.chdtri(self.freedom, _QUANTILES))


def mixed_interval(centres: Array | float, variances: Array, level: float) -> tuple[float, float]:
    """The central interval of an even mixture of normals."""
    from scipy.optimize import brentq

    sds = np.sqrt(variances)

    def end(chance: float) -> float:
        each = centres + sds * special.ndtri(chance)
        low, high = each.min() - sds.min(), each.max() + sds.min()
        return brentq(
            lambda x: special.ndtr((x - centres) / sds).mean() - chance,
            low,
            high,
            xtol=1e-10 * sds.min(),
        )

    return end((1 - level) / 2), end((1 + level) / 2)


def unknown_site(values: Array, covariance: Array, level: float) -> tuple[float, float]:
    """The interval for one more site's effect, where nothing is known of it."""
    between = Between.of(values, covariance).plausible()
    weights = 1 / (between[:, None] + covariance.diagonal())
    weights /= weights.sum(axis=1, keepdims=True)
    errors = ((weights @ covariance + between[:, None] * weights) * weights).sum(axis=1)
    return mixed_interval(weights @ values, between + errors, level)
