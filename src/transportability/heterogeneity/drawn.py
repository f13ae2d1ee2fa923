"""What a source's strata and clusters do to its sites' errors.

A site is a domain of the sample: its units are compared with their whole stratum's, of which those
at other sites count as zero.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from transportability.fitting.rows import Rows
from transportability.fitting.strata import is_lone
from transportability.fitting.tape import Array
from transportability.fitting.variance import sampling_units

_PRIOR = (
    2.0  # over the degrees of freedom, the ridge on slopes of about one: each entry comes twice
)
_LEAST_OWN = 0.02  # of the sites' variance, in any direction, so that no contrast seems exact


@dataclass(frozen=True, eq=False)
class Drawn:
    """Each row's independent `unit` and `stratum`, and a unit's `part` of that stratum.

    The part is zero where nothing is centred: with no strata, and for a stratum's only unit.
    """

    unit: Array
    stratum: Array
    part: Array

    @classmethod
    def of(cls, rows: Rows) -> "Drawn":
        unit, counts, stratum = sampling_units([rows.units])
        sizes, unit = np.bincount(stratum, counts), unit[rows.index]
        parts = np.where(is_lone(sizes) | (rows.units.stratum is None), 0, 1 / sizes)
        return cls(unit, stratum[unit], parts[stratum[unit]])

    def __getitem__(self, at: Array) -> "Drawn":
        return Drawn(self.unit[at], self.stratum[at], self.part[at])

    @cached_property
    def _strata(self) -> Array:
        return np.unique(self.stratum, return_inverse=True)[1]

    def _totals(self, values: Array) -> Array:
        return np.bincount(self._strata, values)[self._strata]

    def centred(self, values: Array, counts: Array) -> Array:
        """Columns of values, a row to a unit, times the matrix of the stratified variance."""
        totals = np.column_stack([self._totals(counts * column) for column in values.T])
        return (values - self.part[:, None] * totals) / (1 - self.part)[:, None]

    def moments(self, own: Array, left: Array, right: Array, counts: Array) -> tuple[float, float]:
        """That variance's mean and half its variance, for a covariance diag(own) + left right'."""
        part, (one, other) = self.part, (self.centred(x, counts) for x in (left, right))
        crossed = right.T @ (one * counts[:, None])
        alone = (own * (1 - 2 * part) + part**2 * self._totals(counts * own)) / (1 - part) ** 2
        wobble = counts @ (own * (alone + 2 * (one * other).sum(axis=1)))
        return counts @ own + np.trace(crossed), wobble + np.trace(crossed @ crossed)

    def correlation(self, site: Array, pulls: Array, weights: Array, counts: Array) -> Array:
        """Among the errors of sites, which total their rows' `pulls`, from each arm's `weights`.

        Few clusters would leave its entries erratic, or the whole singular. So they are fitted by
        the patterns that three things leave: the clusters' effects, their baselines, and the
        strata's effects.
        """
        from scipy.optimize import nnls
        from scipy.sparse import csr_array

        def shared(groups: Array, values: Array) -> Array:
            totals = csr_array((values, (groups, site)))
            return (totals.T @ totals).toarray()

        pulls, root = pulls / np.sqrt(1 - self.part), np.sqrt(self.part)
        seen = shared(self.unit, pulls / np.sqrt(counts)) - shared(self.stratum, pulls * root)
        both, between = (weights @ [1, sign] for sign in (1, -1))
        effect, baseline = (shared(self.unit, x / np.sqrt(counts)) for x in (both, between))
        sd = np.sqrt((effect + baseline).diagonal())
        each = np.array([seen, effect, baseline, -shared(self.stratum, both * root)])
        each /= sd * sd[:, None]
        each[0] /= max(each[0].diagonal().mean(), 1e-300)
        found, *patterns = (each * (1 - np.eye(len(sd)))).reshape(len(each), -1)
        first = np.unique(self.unit, return_index=True)[1]
        ridge = np.eye(len(patterns)) * np.sqrt(_PRIOR / (counts * (1 - self.part))[first].sum())
        slopes = nnls(np.vstack([np.transpose(patterns), ridge]), np.pad(found, (0, len(ridge))))[0]
        fitted = (slopes @ patterns).reshape(seen.shape)
        lowest = np.linalg.eigvalsh(fitted)[0]
        return np.eye(len(seen)) + fitted / max(-lowest / (1 - _LEAST_OWN), 1)
