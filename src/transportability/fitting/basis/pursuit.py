"""The direction of a threshold in a sum of covariates, by projection pursuit.

A linear score mixes that direction with the covariates' own slopes, and a step along the mixture
is a blur. Scoring steps on one sigmoid turn the score toward the threshold (Friedman and
Stuetzle 1981). The turn is taken only as far as it explains more than chance would.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from transportability.fitting.basis.fading import fading
from transportability.fitting.tape import Array

_SHARPNESS = np.geomspace(1, 4, 12)  # at each step: a fixed course, so the result moves smoothly
_RIDGE = 4.0  # in units, on each slope of a standardised line
_DAMPING = 20.0  # in units of chi-squared. With less, one row could send the search elsewhere
_SPARSITY = 1.0  # the weight of a logarithmic penalty on each slope, in units of chi-squared
_OFFSETS = (-0.6, 0.6)  # where the searches start, in SDs: from the middle they miss either side
_BLUR = 6.0  # the chi-squared by which one offset must lead to count, so that it moves smoothly


@dataclass(frozen=True, eq=False)
class LinearFit:
    """A light ridge on some rows' `lines`, of which the first is ones. `y` is standardised."""

    lines: Array
    counts: Array
    y: Array

    @classmethod
    def of(cls, lines: Array, counts: Array, y: Array) -> "LinearFit":
        y = y - counts @ y / counts.sum()
        return cls(lines, counts, y / (np.sqrt(counts @ y**2 / counts.sum()) or 1.0))

    @cached_property
    def _second(self) -> Array:
        return (self.lines * self.counts) @ self.lines.T

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self._second + _RIDGE * np.diag(np.arange(len(self.lines)) > 0))

    @cached_property
    def means(self) -> Array:
        return self._second[0] / self.counts.sum()

    @cached_property
    def covariance(self) -> Array:
        return self._second / self.counts.sum() - np.outer(self.means, self.means)

    def _slopes(self, y: Array) -> Array:
        return self._inverse @ (self.lines @ (self.counts * y))

    @cached_property
    def slopes(self) -> Array:
        return self._slopes(self.y)

    @cached_property
    def _noise(self) -> float:
        left = self.y - self.slopes @ self.lines
        return np.sqrt(self.counts @ left**2 / self.counts.sum() + 1e-12)

    @cached_property
    def residuals(self) -> Array:
        """With a variance of one."""
        return (self.y - self.slopes @ self.lines) / self._noise

    @cached_property
    def statistics(self) -> Array:
        """Each slope over its error, were the lines uncorrelated."""
        spread = np.sqrt(np.maximum(self.covariance.diagonal(), 0) * self.counts.sum())
        return self.slopes * spread / self._noise

    def less(self, shapes: Array, limits: tuple[float, float] = (0, 1)) -> "LinearFit":
        """The fit of what is left, with as much of `shapes` out as it holds, within `limits`."""
        bend = shapes - self._slopes(shapes) @ self.lines
        height = self.counts @ (bend * self.residuals) / (self.counts @ bend**2 + 1e-9)
        left = self.y - self._noise * np.clip(height, *limits) * bend
        return LinearFit.of(self.lines, self.counts, left)

    @cached_property
    def straightened(self) -> "LinearFit":
        """Less the square of its own score. A rate bends so, and would draw every search to it."""
        return self.less((self.slopes @ self.lines) ** 2, (-np.inf, np.inf))

    def sigmoids(self, slopes: Array) -> tuple[Array, Array, Array]:
        """What each one explains beyond the lines, with the gradient and information of that.

        The information is that of tangents which are unrelated to the lines, and so is cheap.
        """
        bends = np.tanh(slopes @ self.lines)
        tangents = 1 - bends**2
        bends -= (bends * self.counts) @ self.lines.T @ self._inverse @ self.lines
        pull = bends @ (self.counts * self.residuals)
        height = pull / (bends**2 @ self.counts + _RIDGE)
        left = (self.residuals - height[:, None] * bends) * self.counts
        share = self.counts / self.counts.sum()
        steepness = height**2 * (tangents**2 @ share - (tangents @ share) ** 2)
        gradient = height[:, None] * (tangents * left) @ self.lines.T
        return pull * height, gradient, steepness[:, None, None] * self._second


def pursued(fits: Sequence[LinearFit], scores: Array) -> Array:
    """Each score's slopes, turned toward a threshold that the fits' residuals share."""
    (count, width), first = scores.shape, fits[0]

    def unit(slopes: Array) -> Array:
        variance = np.maximum((slopes @ first.covariance * slopes).sum(axis=1), 0)
        return slopes / np.sqrt(variance + 1e-18)[:, None]

    slopes = np.repeat(unit(scores), len(_OFFSETS), axis=0)
    slopes[:, 0] += np.tile(_OFFSETS, count) - slopes @ first.means
    for sharpness in _SHARPNESS:
        slopes = sharpness * unit(slopes)
        explained, gradient, information = map(
            sum, zip(*(fit.sigmoids(slopes) for fit in fits), strict=True)
        )
        # A sum has few of the covariates, so slopes that are small beside the rest go to zero.
        squares = slopes**2
        pull = _SPARSITY / (squares + squares[:, 1:].sum(axis=1, keepdims=True) / 100 + 1e-3)
        pull[:, 0] = 0
        information += (pull + _DAMPING)[:, None] * np.eye(width)
        slopes += np.linalg.solve(information, (gradient - pull * slopes)[..., None])[..., 0]
    found = np.reshape(explained, (count, -1))
    # In noise the search explains about two for each slope, and a false turn adds much variance.
    turns = softmax(found / _BLUR, axis=1) * fading(found - width, 2.4 * width + 16)
    turned = (turns[..., None] * unit(slopes).reshape(count, -1, width)).sum(axis=1)
    return (1 - turns.sum(axis=1))[:, None] * unit(scores) + turned
