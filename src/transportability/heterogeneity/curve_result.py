"""The effect along a number, with its band."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from transportability.display import Block, Bullets, Grid, Picture, Result, Text, number, other_than
from transportability.display.figure import (
    BLUE,
    GREY,
    as_svg,
    legend,
    new_figure,
    tick_ratios,
    wrapped,
    x_label,
)
from transportability.errors import OverlapError, StudyError
from transportability.estimation.interface import Options
from transportability.estimation.results.effect import Effect, summarised
from transportability.estimation.results.heterogeneity import Heterogeneity
from transportability.estimation.results.measures import MEASURES
from transportability.estimation.results.notes import ON_MODELS
from transportability.fitting.bands import simultaneous_margin
from transportability.fitting.linear import dense
from transportability.fitting.links import IDENTITY, LOGIT, Link
from transportability.fitting.tape import Array, Tracked, apply, derivatives
from transportability.fitting.terms import Terms
from transportability.fitting.variance import Part, Spread
from transportability.heterogeneity.jumps import Jumps

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_WIDEST = 30.0  # log odds, short of where a risk rounds to 1
_PRINTED = 9  # values of the number, evenly spaced


@dataclass(frozen=True, eq=False)
class Spline:
    """Each arm's mean is the `link` of its `terms`. The first and last `nodes` are its ends."""

    name: str
    terms: Terms
    link: Link
    nodes: Array

    def matrix(self, x: Array) -> Array:
        return dense(self.terms.matrix({self.name: x}, len(x)))

    def effects(self, measure: str, x: Array, treated: Tracked, control: Tracked) -> Tracked:
        """On the scale of the measure's interval, from the arms' coefficients."""
        one, other = (self.means(apply(self.matrix(x), own)) for own in (treated, control))
        return MEASURES[measure].link(one) - MEASURES[measure].link(other)

    def means(self, linear: Tracked) -> Tracked:
        """Even a wild end keeps its logarithm and its odds finite."""
        if self.link is IDENTITY:
            return linear
        unit = getattr(self.link, "knee", 1.0)
        kept = linear.value.clip(-_WIDEST * unit, _WIDEST if self.link is LOGIT else np.inf)
        return self.link(linear + (kept - linear.value))

    def tangent(self, measure: str, linear: Array) -> tuple[Array, Array, Array, Array]:
        """An arm's means, the same on the scale of the measure's interval, and both's slopes."""
        linked = MEASURES[measure].link(mean := self.means(Tracked(linear)))
        # Each depends on its own linear predictor alone, so a sum's derivatives are theirs.
        slope, linked_slope = (derivatives(own.sum())[0][1] for own in (mean, linked))
        return mean.value, linked.value, slope, linked_slope


@dataclass(frozen=True, eq=False)
class _Fit:
    """A spline's `values` and their spread: each arm's coefficients, and the nodes' effects."""

    spline: Spline
    measure: str
    values: Array
    spread: Spread
    jumps: Jumps

    def at(self, x: Array) -> tuple[Array, Spread]:
        """The effects at these values, then the treated means, then those under control."""
        shifts, doubt = self.jumps.at(x)
        values, spread = self._shifted(x, shifts)
        jumps = Part(np.arange(len(x)), np.diag(doubt))
        return values, replace(spread, parts={**spread.parts, "jumps": jumps})

    def band(self, x: Array, level: float) -> Array:
        """The margins below and above the effects, which hold them all at once."""
        smooth = self._shifted(x, self.jumps.at(x)[0])[1].part(slice(len(x)))
        return self.jumps.margins(x, smooth.se, simultaneous_margin(smooth, level))

    def _shifted(self, x: Array, shifts: Array) -> tuple[Array, Spread]:
        spline, matrix = self.spline, self.spline.matrix(x)
        linear = self.values.reshape(3, -1)[:2] @ matrix.T + shifts
        means, linked, *slopes = zip(
            *(spline.tangent(self.measure, own) for own in linear), strict=True
        )
        on_means, on_effect = np.array(slopes)[..., None] * matrix
        none = np.zeros_like(matrix)
        jacobian = np.block(
            [
                [on_effect[0], -on_effect[1], none],
                [on_means[0], none, none],
                [none, on_means[1], none],
            ]
        )
        freedom = np.interp(x, spline.nodes, self.spread.freedom.reshape(3, -1)[2])
        spread = Spread.of(self.spread.mixed(jacobian), np.tile(freedom, 3))
        return np.r_[linked[0] - linked[1], *means], spread

    def flatness(self) -> Heterogeneity:
        """Wald's test, allowing as Hotelling's does for a covariance from few units."""
        at = np.arange(len(self.values)).reshape(3, -1)[2]
        spread = self.spread.part(at)
        wald = Heterogeneity.of(self.values[at], spread.covariance)
        count, freedom = max(wald.freedom, 1), float(1 / np.mean(1 / spread.freedom))
        p = float(special.fdtrc(count, freedom, wald.statistic / count))
        statistic = float(special.chdtri(count, p)) if p else wald.statistic
        return Heterogeneity(statistic, wald.freedom, p)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class EffectCurve(Result):
    """The effect in the target along a number, as `estimate_by` gives it.

    Attributes
    ----------
    by, values
        The number, and a grid over the middle 95% of the target's units that the source reaches.
    estimate, se, lower, upper
        The effect at each of those values, with its own interval.
    band_lower, band_upper
        Limits that hold the whole curve at once, with confidence `level`.
    ends : pair
        The least and greatest values that `at` takes.
    heterogeneity
        The test that the curve is flat.
    """

    by: str
    measure: str
    level: float
    question: str
    values: Array
    estimate: Array
    se: Array
    lower: Array
    upper: Array
    band_lower: Array
    band_upper: Array
    ends: tuple[float, float]
    heterogeneity: Heterogeneity
    caveats: tuple[str, ...]
    notes: tuple[str, ...]
    assumptions: tuple[str, ...]
    _fit: _Fit = field(repr=False)
    _shared: Mapping[str, Any] = field(repr=False)  # the fields of each Effect

    @classmethod
    def of(
        cls,
        spline: Spline,
        grid: Array,
        values: Array,
        spread: Spread,
        jumps: Jumps,
        options: Options,
        shared: Mapping[str, Any],
    ) -> "EffectCurve":
        fit = _Fit(spline, options.measure, values, spread, jumps)
        measure = MEASURES[options.measure]
        effects, found = fit.at(grid)
        effects, found = effects[: len(grid)], found.part(slice(len(grid)))
        margin = found.margin(options.level)
        below, above = np.maximum(fit.band(grid, options.level), margin)
        (lower, upper), (band_lower, band_upper) = (
            np.transpose(list(map(measure.interval, *each)))
            for each in ((effects, margin), (effects + (above - below) / 2, (above + below) / 2))
        )
        return cls(
            by=spline.name,
            measure=measure.name,
            level=options.level,
            values=grid,
            estimate=np.array(list(map(measure.back, effects))),
            se=found.se,
            lower=lower,
            upper=upper,
            band_lower=band_lower,
            band_upper=band_upper,
            ends=(float(spline.nodes[0]), float(spline.nodes[-1])),
            heterogeneity=fit.flatness(),
            **{name: shared[name] for name in ("question", "caveats", "notes", "assumptions")},
            _fit=fit,
            _shared=shared,
        )

    def at(self, value: float) -> Effect:
        """The effect among the target's units with this value, with an interval for it alone."""
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise StudyError(f"at takes one number, got {value!r}. For many, use .to_frame().")
        if not self.ends[0] <= value <= self.ends[1]:
            raise OverlapError(
                f"The curve runs from {self.by} = {number(self.ends[0])} to "
                f"{number(self.ends[1])}, where the target and both arms have units, and {value:g} "
                "lies outside. Choose a value between those."
            )
        values, spread = self._fit.at(np.array([value], float))
        (effect, *means), (se, *means_se) = values.tolist(), spread.se.tolist()
        question, has_means = (
            self._shared["question"],
            self._shared["formula"].transports == "distribution",
        )
        return Effect(
            **summarised(self.measure, effect, se, spread.freedom[0], self.level),
            **{
                **self._shared,
                "question": question.but(given={**question.fields["given"], self.by: value}),
            },
            means=(means[0], means[1]) if has_means else None,
            means_se=(means_se[0], means_se[1]) if has_means else None,
            variance_by_sample={name: float(own[0, 0]) for name, own in spread.by_sample.items()},
        )

    @property
    def _label(self) -> str:
        return self._shared["labels"].get(self.by, self.by)

    def blocks(self) -> Iterator[Block]:
        yield from map(Text, self.caveats)
        yield Text(f"{self.question}, along {self._label}.")
        percent = f"{self.level * 100:g}%"
        rows = [
            (
                self.values[at],
                self.estimate[at],
                f"{number(self.lower[at])} to {number(self.upper[at])}",
                f"{number(self.band_lower[at])} to {number(self.band_upper[at])}",
            )
            for at in np.linspace(0, len(self.values) - 1, _PRINTED).round().astype(int)
        ]
        label = MEASURES[self.measure].label
        yield Grid((self._label, label, f"{percent} interval", f"{percent} band"), rows)
        yield Text(
            "The band holds at all values at once. "
            f"Test that the curve is flat: {self.heterogeneity}."
        )
        yield Picture(lambda: as_svg(self.plot()), "The effect, with its band")
        method = f"Method: doubly robust, on a spline with {len(self._fit.spline.nodes)} terms."
        yield Bullets(method, other_than(self.notes, *ON_MODELS))
        yield Bullets("It assumes that:", self.assumptions)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each of the `values`."""
        import pandas as pd

        names = ("estimate", "se", "lower", "upper", "band_lower", "band_upper")
        columns = {name: getattr(self, name) for name in names}
        return pd.DataFrame(columns, pd.Index(self.values, name=self.by))

    def plot(self) -> "Figure":
        """The curve, with its pointwise intervals and its band."""
        figure, axes = new_figure()
        measure, percent = MEASURES[self.measure], f"{self.level * 100:g}%"
        for low, high, alpha, label in (
            (self.band_lower, self.band_upper, 0.15, f"{percent} band for the whole curve"),
            (self.lower, self.upper, 0.25, f"{percent} interval at each value"),
        ):
            axes.fill_between(self.values, low, high, color=BLUE, alpha=alpha, lw=0, label=label)
        axes.plot(self.values, self.estimate, color=BLUE)
        axes.axhline(null := measure.back(0.0), color=GREY, linewidth=1, linestyle=":")
        if null == 1:
            axes.set_yscale("log")
            tick_ratios(axes.yaxis)
        axes.set_ylabel(wrapped(measure.label.capitalize(), 0.5))
        x_label(figure, self._label)
        legend(figure, columns=2)
        return figure
