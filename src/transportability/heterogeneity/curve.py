"""`estimate_by`: subgroups for a variable with levels, and a curve along a number.

Each arm's mean is projected on a spline of the number, in the target: first its outcome model, and
then its weighted residuals (Semenova and Chernozhukov 2021). The spline has more knots than would
be best for prediction, so that its bias is small beside the band. Jumps, which no
spline follows, are then sought in what it leaves.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf
from typing import Any, Unpack

import numpy as np

from transportability.display.progress import working
from transportability.errors import ModelError, NotIdentifiedError, OverlapError, StudyError
from transportability.estimation import interface as core
from transportability.estimation.results.measures import MEASURES
from transportability.estimation.results.region import Interval, Region
from transportability.fitting.linear import cross, dense
from transportability.fitting.links import IDENTITY, LOGIT, Link, Positive
from transportability.fitting.regression import regress
from transportability.fitting.rows import Rows, kish
from transportability.fitting.span import Span
from transportability.fitting.splines import spline_basis
from transportability.fitting.tape import Array, Tracked, plain
from transportability.fitting.terms import Terms
from transportability.heterogeneity import notes
from transportability.heterogeneity.asking import checked, data_of
from transportability.heterogeneity.curve_result import EffectCurve, Spline
from transportability.heterogeneity.jumps import PLACES, Jumps, Part
from transportability.heterogeneity.scores import SIGNS, Scores, specify_scores
from transportability.study import Study

_BEYOND = 2  # the rows of each arm that lie past each end, so that no end rests on an outlier
_TAIL = 0.025  # of the target, at each end, which the band leaves out
_POINTS = 101  # of the band, far more than a spline can bend between
_USUAL_SIZE = 1.9  # coefficients, times the fifth root of the units
_UNDERSMOOTHING = 1.4  # times the coefficients that the BIC would pick
_SIZES = (2, 3, 4, 5, 6, 8, 10, 13, 17, 22)  # that the BIC picks among
_FEWEST = 4.0  # effective units under each of a spline's functions
_LEAST = 0.05  # of an arm's mean: the lowest that a ratio's first curve is fitted to
_FLATTEST = 0.1  # of its average: the least slope of a link that a residual is divided by
_NOTABLE = 0.1  # of the target, beyond the curve's ends, from which that is the first thing said


@working("Estimating")
def estimate_by(
    study: Study, by: str, **keywords: Unpack[core.Keywords]
) -> core.Comparison | EffectCurve:
    """The effect at each level of a variable, or along a number, with a test that it is the same.

    A number with over 20 values gives a curve with a simultaneous band, whose `at(x)` is the effect
    at one value. The other covariates are averaged as they are in the target at that value.

    Parameters
    ----------
    study : Study
        The question and its data.
    by : str
        A node that the treatment can't affect. Each value becomes the study's `given` in turn.
    **keywords
        Those of `estimate`.

    References
    ----------
    Semenova and Chernozhukov (2021). Debiased machine learning of conditional average treatment
    effects and other causal functions. The Econometrics Journal 24, 264–289.

    Examples
    --------
    >>> import transportability as tp
    >>> diagram = tp.Diagram("a [exposure] y [outcome] S [shift] S -> x {a x} -> y")
    >>> effects = tp.estimate_by(tp.simulate(diagram).study(), "x")
    >>> len(effects), 0 <= effects.heterogeneity.p_value <= 1
    (2, True)
    """
    subgroups = core.by_subgroup(study, by, keywords)
    return _curve(study, by, keywords) if subgroups is None else subgroups


def _curve(study: Study, by: str, keywords: Mapping[str, Any]) -> EffectCurve:
    study, _ = checked("A curve", study, keywords, ratios=True)
    core.require_baseline("by", study, [by])
    # The diagram is asked for the effect at one value, which may travel where the average doesn't.
    at_one = study.replace(given={**study.given, by: 0})
    try:
        asked = core.Setting.of("estimate_by", at_one, keywords)
    except NotIdentifiedError as error:
        for table in (sample for sample in study.samples if sample.is_target and sample.summary):
            raise StudyError(
                f"A curve averages the other covariates at each value of {by!r}, which the "
                f"published table {table.name!r} doesn't show. Give the target's rows."
            ) from error
        raise
    own = asked.study.replace(given=study.given)
    planned = replace(asked.planned, given=tuple(study.given))
    setting = replace(asked, study=own, planned=planned, shared=(by, *asked.shared))
    first: dict[str, Any] = {}

    def specify(data: core.Data) -> core.Specified[tuple[list[Tracked], Scores]]:
        if not first:
            first["reach"] = _Reach.of(data, setting, by)
            data = first["reach"].restricting(data, setting.reference.name)
        scores = specify_scores(data)
        if "spline" not in first:
            first["spline"] = _spline(scores.value, first["reach"])
        return scores.then(lambda _, made: (_quantities(made, first["spline"]), made))

    inferred = core.infer(data_of(setting), specify)
    reach, spline, scores = first["reach"], first["spline"], inferred.details
    said = [notes.curve_ends(by, reach.low, reach.high, reach.outside)]
    is_notable = reach.outside > _NOTABLE
    jumps = Jumps.of(by, spline.matrix, reach.places, list(_left(scores, spline, inferred.values)))
    places = sorted(jumps.likelier_than(inferred.data.options.level))
    jumped = [notes.curve_jumps(by, places)] if places else []
    return EffectCurve.of(
        spline,
        reach.grid,
        inferred.values,
        inferred.spread,
        jumps,
        inferred.data.options,
        scores.described(asked.planned)
        | {
            "caveats": (*said * is_notable, *asked.planned.caveats, *inferred.caveats),
            "notes": (*said * (not is_notable), *jumped, *inferred.notes),
        },
    )


@dataclass(frozen=True)
class _Unskewed:
    """The shifted logarithm that sets a number's ends equally far from its middle.

    For a symmetric number it is all but a line. On its own scale, a skewed number's bulk would get
    one piece of the spline, where an effect that follows the logarithm bends most.
    """

    name: str
    ends: tuple[float, float]
    middle: float
    skew: float

    @classmethod
    def of(cls, name: str, x: Array) -> "_Unskewed":
        low, middle, high = np.quantile(np.unique(x), [0, 0.5, 1]).tolist()
        skew = 1 / (middle - low) - 1 / (high - middle)
        return cls(name, (low, high), middle, skew or 1e-9 / (high - low))

    def __call__(self, x: Array) -> Array:
        return np.log1p(self.skew * (np.clip(x, *self.ends) - self.middle)) / self.skew

    def read(self, columns: Mapping[str, Array]) -> Array:
        return self(columns[self.name])

    def back(self, places: Array) -> Array:
        return self.middle + np.expm1(self.skew * places) / self.skew


@dataclass(frozen=True, eq=False)
class _Reach:
    """From `low` to `high`, both arms and the target have units. `outside` is the target's rest."""

    name: str
    low: float
    high: float
    scale: _Unskewed
    grid: Array
    outside: float

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def places(self) -> Array:
        """Where the curve may jump. None is a round number, on whose side rounding would decide."""
        shares = (np.arange(PLACES) + 2**-0.5) / PLACES
        return self.scale.back(np.interp(shares, (0, 1), self.scale(np.array(self.ends))))

    @classmethod
    def of(cls, data: core.Data, setting: core.Setting, name: str) -> "_Reach":
        target, source = data.rows(setting.reference.name), data.rows(setting.source.name)
        x, ends = target[name], [(target[name].min(), target[name].max())]
        for arm in core.arms(data):
            if len(own := np.sort(source.having(arm)[name])) > 2 * _BEYOND:
                ends.append((own[_BEYOND], own[-1 - _BEYOND]))
        low, high = float(np.max(ends, axis=0)[0]), float(np.min(ends, axis=0)[1])
        inside = (x >= low) & (x <= high)
        if low >= high or not inside.any():
            raise OverlapError(
                f"{target.name!r} and the arms of {source.name!r} share no stretch of {name!r}, so "
                "there is no curve to draw. Check its units in each sample.",
                about=[name],
            )
        tails = [_TAIL, 1 - _TAIL]
        shown = np.quantile(x[inside], tails, weights=target.shares[inside], method="inverted_cdf")
        first, last = shown if np.ptp(shown) else (low, high)
        scale = _Unskewed.of(name, np.r_[low, high, source[name].clip(low, high)])
        start, stop = scale(np.array([first, last]))
        grid = scale.back(np.linspace(start, stop, _POINTS)).clip(first, last)
        return cls(name, low, high, scale, grid, float(target.shares @ ~inside))

    def restricting(self, data: core.Data, population: str) -> core.Data:
        """What lies beyond the curve's ends needs no support."""
        sides = (-inf, self.low), (self.high, inf)
        beyond = [Region((Interval((self.name,), *side, 0.0),)) for side in sides]
        return data.narrowed(data.scope.restricted(population, beyond))

    def holds(self, rows: Rows) -> Array:
        return (rows[self.name] >= self.low) & (rows[self.name] <= self.high)


def _spline(scores: Scores, reach: _Reach) -> Spline:
    """As many coefficients as the curve plainly needs and more, as far as the rows can bear."""
    name, inside = reach.name, reach.holds(scores.pool)
    pool, fitted = scores.pool.where(inside), [steps[-1][0] for steps in scores.corrections]
    ranks, scale = np.linspace(0, 1, _POINTS), reach.scale
    # Knots at quantiles alone would leave each thin tail to one cubic.
    places = scale(np.quantile(np.unique(pool[name]), ranks))
    places = (places + np.interp(ranks, (0, 1), ends := scale(np.array(reach.ends)))) / 2
    places[[0, -1]] = ends

    def terms(size: int) -> Terms:
        atom = spline_basis(name, (name,), scale.read, places, size - 1, min(size - 1, 3))
        return Terms(((atom,),))

    units = _units(pool, scores.of_effect[inside])
    usual = max(round(_USUAL_SIZE * units**0.2), 4)
    # Knots that chased a jump would still blur it, and hide it from the search.
    smooth, y = terms(usual), np.column_stack([scores.of_effect, *scores.by_arm])[inside]
    jumps = Jumps.of(name, lambda x: smooth.matrix({name: x}, len(x)), reach.places, [(pool, y)])
    steps, candidates = pool[name][:, None] > jumps.likelier_than(0.5), list(map(terms, _SIZES))
    needed = max(_best_size(pool, own, candidates, steps) for own in y.T[1:])
    wanted = max(usual, ceil(_UNDERSMOOTHING * needed))
    for size in range(min(wanted, len(np.unique(pool[name])) // 2), 1, -1):
        made = terms(size)
        if all(_is_borne(made, rows) for rows in (*fitted, scores.population)):
            nodes = scale.back(np.interp(np.linspace(0, 1, size), ranks, places))
            nodes[[0, -1]] = reach.ends
            return Spline(name, made, _link(scores), nodes)
    raise ModelError(
        f"Too few independent units lie along {name!r} in each arm to fit even a line. Cut it into "
        "two groups, or use tp.estimate for the average effect."
    )


def _units(rows: Rows, y: Array) -> float:
    """The effective units, less any design effect that clusters have on the mean of `y`."""
    pulls = rows.shares * (y - rows.shares @ y)
    apart, together = pulls**2 @ (1 / rows.counts), np.square(rows.by_unit(pulls[:, None])).sum()
    return kish(rows) * (apart / together if together > apart else 1.0)


def _best_size(rows: Rows, y: Array, candidates: Sequence[Terms], steps: Array) -> int:
    """By the BIC, with the first few `steps` or none. Each has a place and a height."""
    y, units, criteria = y - rows.shares @ y, _units(rows, y), {}
    whole = rows.shares @ y**2
    for terms in candidates:
        matrix = np.hstack([terms.on(rows.block), steps])
        gram, totals = cross(matrix, matrix, rows.shares), matrix.T @ (rows.shares * y)
        for end in range(terms.width, len(gram) + 1):
            left = whole - totals[:end] @ Span.of(gram[:end, :end]).solve(totals[:end])
            misfit = units * np.log(max(left, 1e-9 * whole) + 1e-300)
            criteria[misfit + (2 * end - terms.width) * np.log(units)] = terms.width
    return criteria[min(criteria)]


def _is_borne(terms: Terms, rows: Rows) -> bool:
    others = dense(rows.block.matrix(terms))[:, 1:]
    weighted = np.column_stack([1 - others.sum(axis=1), others]) * rows.shares[:, None]
    squares = np.square(rows.by_unit(weighted)).sum(axis=0)
    return bool((weighted.sum(axis=0) ** 2 >= _FEWEST * squares + 1e-24).all())


def _link(scores: Scores) -> Link:
    """A ratio needs means that stay where it is defined. A difference is best left linear."""
    measure = MEASURES[scores.data.options.measure]
    means = core.case_means(scores.fit)
    measure.contrast(*means, risks=scores.are_risks)  # which may refuse
    if measure.scale == "identity":
        return IDENTITY
    least = min(map(float, means))
    return LOGIT if scores.are_risks else Positive(least, np.inf)


def _quantities(scores: Scores, spline: Spline) -> list[Tracked]:
    """Both arms' coefficients, and then the effect at each node."""
    arms = zip(scores.modelled, scores.corrections, strict=True)
    coefficients = [_projected(spline, scores.population, *arm) for arm in arms]
    effects = spline.effects(scores.data.options.measure, spline.nodes, *coefficients)
    return [own[at] for own in (*coefficients, effects) for at in range(spline.terms.width)]


def _projected(
    spline: Spline, population: Rows, modelled: Tracked, steps: Sequence[tuple[Rows, Tracked]]
) -> Tracked:
    """One Newton step from the outcome model's own curve, which for a difference is exact.

    Under a ratio's link, scores can lie where no mean does, and so there may be no solution.
    """
    terms, link, start = spline.terms, spline.link, np.zeros(spline.terms.width)
    if link is not IDENTITY:
        least = _LEAST * population.shares @ np.abs(modelled.value)
        inside = modelled.value.clip(least, 1 - least if link is LOGIT else inf)
        start = regress(population, terms, inside, link).coefficients.value
    mean = link.parts(population.block.matrix(terms) @ start)[0]
    total = Tracked(start)
    for rows, residuals in ((population, modelled - mean), *steps):
        slope = link.parts(rows.block.matrix(terms) @ start)[1]
        fit = regress(rows.times(slope), terms, residuals / slope)
        # Few heavy units may carry an end of the curve, where HC2 would leave the band narrow.
        jackknife = replace(fit.leverage, power=1)
        total += Tracked(fit.coefficients.value, (fit.coefficients,), lambda g: (g,), jackknife)
    return total


def _left(scores: Scores, spline: Spline, values: Array) -> Iterator[Part]:
    """What each regression of `_projected` leaves, in the effect and in the linear predictors."""
    measure, population = scores.data.options.measure, scores.population

    def tangent(rows: Rows, arm: int) -> tuple[Array, Array]:
        """An arm's means, and what a residual from them is worth in the three columns."""
        linear = rows.block.matrix(spline.terms) @ values.reshape(3, -1)[arm]
        mean, _, slope, linked = spline.tangent(measure, linear)
        worth = np.zeros((len(rows), 3))
        worth[:, 0], worth[:, 1 + arm] = SIGNS[arm] * linked, 1
        return mean, worth / slope.clip(_FLATTEST * rows.shares @ slope)[:, None]

    left = np.zeros((len(population), 3))
    for arm, modelled in enumerate(scores.modelled):
        mean, worth = tangent(population, arm)
        left += worth * (modelled.value - mean)[:, None]
    yield population, left
    for arm, steps in enumerate(scores.corrections):
        for rows, residuals in steps:
            yield rows, tangent(rows, arm)[1] * plain(residuals)[:, None]
