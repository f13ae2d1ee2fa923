"""One response's basis: which columns it has, and how large each may be before the data speak."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod

import numpy as np

from transportability.fitting.basis.clustering import between_clusters, design_effect
from transportability.fitting.basis.coordinates import MOST_RAMPS, Coordinates, Curve, Indicators
from transportability.fitting.basis.curves import CELLS, likely_steps
from transportability.fitting.basis.design import Basis, Predictor, Shape, Table
from transportability.fitting.basis.fading import fading, leading
from transportability.fitting.basis.pursuit import pursued
from transportability.fitting.basis.screen import Screen, standing_out
from transportability.fitting.rows import Rows
from transportability.fitting.tape import Array

# Each kind's prior SD, in residual SDs. They were tuned on `tests/support/worlds.py`.
PRIOR_SD = {
    "main": 0.5,
    "level": 1.5,
    "square": 0.2,
    "score": 0.15,
    "curve": 0.1,
    "step": 0.5,
    "value": 0.2,
    "product": 0.08,
    "dose product": 0.15,
    "varying curve": 0.07,
    "triple": 0.02,
    "index": 0.15,
    "selection": 1.0,
}
# A number's quantile bands, across which another's curve may differ; and the clearest such curves,
# which bounds the basis's width.
_BANDS, _MOST_VARYING = 4, 8
_HEAVY_TAIL = 40.0  # the variance of a standardised square, which is 2 for a normal
_RAMPS_PER_Z = 1.5  # ramps for each standard error by which a curve stands out
# A product that stands out has a prior SD of its own, since the share of one among hundreds is too
# small to learn from. Its axes then count as clear slopes do, in units of chi-squared.
_LONE_SD, _LONE_STRENGTH = 0.3, 50
_FULL = 10  # shapes of a kind. More than so many share their variance
_MOST_PAIRED, _MOST_TRIPLED = 22, 10  # axes, which give 231 products and 120


class _Columns:
    """The columns' shapes and variances, in the order of a `Basis`."""

    def __init__(self) -> None:
        self.places: dict[Shape, int] = {}
        self.shape: list[int] = []
        self.weight: list[float] = []
        self.lone: list[float] = []

    def add(self, kind: str, names: tuple[str, ...], *weights: float, lone: float = 0) -> None:
        self.shape += [self.places.setdefault(Shape(kind, names), len(self.places))] * len(weights)
        self.weight += weights
        self.lone += [lone] * len(weights)

    def variance(self) -> Array:
        shape, weight = np.array(self.shape), np.array(self.weight)
        fullest = np.zeros(len(self.places))
        np.maximum.at(fullest, shape, np.minimum(weight, 1))
        counts: dict[str, float] = defaultdict(float)
        for own, full in zip(self.places, fullest.tolist(), strict=True):
            counts[own.kind] += full
        shared = [
            PRIOR_SD.get(own.kind, np.inf) ** 2 * _FULL / max(counts[own.kind], _FULL)
            for own in self.places
        ]
        return weight * (np.array(shared)[shape] + np.array(self.lone) * _LONE_SD**2)


@dataclass(frozen=True, eq=False)
class Selection:
    """How rows came to be among those that a fit must speak for, such as an arm of a cohort.

    `screen` looks at being chosen. The `predictors` add up to the log odds of it, less the main
    effects, with so many effective `parameters`. `others` look at the response in the other arms.
    """

    screen: Screen
    predictors: tuple[Predictor, ...]
    parameters: float
    others: tuple[Screen, ...] = ()


def expand(
    coordinates: Coordinates, rows: Rows, y: Array, selection: Selection | None = None
) -> Basis:
    """The basis for `y` in these rows. Give their `selection`, unless it was by lot.

    Shapes that sway the selection are the ones that confound, so it has a say in the columns, and
    its predictors are among them. See `fitting.confounding`.
    """
    return expand_screened(Screen.of(coordinates, rows, y), selection)


def expand_screened(screen: Screen, selection: Selection | None = None) -> Basis:
    """The same, from a screen of the response that is already at hand."""
    coordinates, rows, reading = screen.coordinates, screen.rows, screen.reading
    screens = [screen, selection.screen, *selection.others] if selection else [screen]
    axes, residuals, lone = coordinates.axes, screen.fit.residuals, standing_out(screens)
    strength = sum(s.fit.statistics**2 for s in screens) + _LONE_STRENGTH * lone.max(axis=1)
    # The stronger a curve, the finer its ramps must be to leave less of it than the noise.
    fineness = _RAMPS_PER_Z * np.sqrt(sum(s.bends for s in screens))
    fineness = np.minimum(fineness, min(MOST_RAMPS, np.sqrt(rows.size)))
    columns, sums = _Columns(), _sums(screen, selection)
    pairs, triples = _products(coordinates, rows, np.sqrt(strength), lone, columns)
    if predictors := selection.predictors if selection else ():
        columns.add("selection", (), *[1] * len(predictors))
    indices = [direction @ reading.lines for direction in sums.values()]
    along = [Curve.of(index, rows, coordinates.ramp_count) for index in indices]
    cells = [*reading.cells, *(c.grid.cells(x) for c, x in zip(along, indices, strict=True))]
    numbers = len(coordinates.curves)
    steps = _steps(rows, residuals, [*reading.lines[1 : 1 + numbers], *indices], cells)
    tables = []
    for at, (axis, curve) in enumerate(zip(axes, coordinates.curves, strict=False)):
        # A dose is read at a point, where a misplaced step wouldn't average out.
        step = [] if axis.name in coordinates.doses else [steps[at]]
        own = curve.ramps(fineness[at])
        tables.append(Table(np.vstack([curve.scores, *step, own]), len(own), at))
        columns.add("score", (axis.name,), 1)
        if step:
            columns.add("step", (axis.name,), 1)
        columns.add("curve", (axis.name,), *[1] * len(own))
    for (at, line), weight in _varying(coordinates, rows, residuals, strength).items():
        own = coordinates.curves[at].centred_ramps
        tables.append(Table(own, len(own), at, line))
        columns.add("varying curve", (axes[at].name, axes[line - 1].name), *[weight] * len(own))
    for at, (label, curve, x) in enumerate(zip(sums, along, indices, strict=True), numbers):
        # A score is fitted to these rows, so a trend along it would pass for a strong shape.
        totals = np.bincount(cells[at], rows.counts * (x - np.average(x, 0, rows.counts)), CELLS)
        bends = curve.unsloped(np.vstack([steps[at], own := curve.ramps()]), totals)
        tables.append(Table(bends, len(own), at, rising=own))
        columns.add("step", (label,), 1)
        columns.add("index", (label,), *[1] * len(own))
    for indicators in coordinates.indicators:
        _add_indicators(indicators, columns)
    return Basis(
        coordinates,
        pairs,
        triples,
        predictors,
        tuple(zip(sums.values(), (curve.grid for curve in along), strict=True)),
        tuple(tables),
        columns.variance(),
        np.array(columns.shape),
        tuple(columns.places),
    )


def _steps(rows: Rows, residuals: Array, lines: Sequence[Array], cells: Sequence[Array]) -> Array:
    """A step along each of these lines, where the residuals put it."""
    if not lines:
        return np.empty((0, CELLS))
    units, sums = (
        np.array([np.bincount(own, by, CELLS) for own in cells])
        for by in (rows.counts, rows.counts * residuals)
    )
    if rows.units.cluster is not None:
        columns = np.transpose(lines)
        between = between_clusters(rows, columns, rows.shares @ columns**2)
        sums = sums / np.sqrt(design_effect(rows, residuals, between))[:, None]
    return likely_steps(units, sums)


def _sums(screen: Screen, selection: Selection | None) -> dict[str, Array]:
    """The sums along which a response may bend: its own linear fit, and that of being chosen.

    A threshold that confounds shows in the selection and in every arm, so all guide the search.
    """
    coordinates = screen.coordinates
    if len(coordinates.variables) - len(coordinates.doses) < 2:
        return {}
    fits = [screen.cleared]
    starts = {"the prognostic score": fits[0].slopes}
    if selection:
        fits = [arm.cleared.straightened for arm in (screen, *selection.others)]
        own = sum(fit.statistics for fit in fits) / np.sqrt(len(fits))
        fits.append(selection.screen.cleared)
        chosen = fits[-1].statistics
        # Equal weights for all that clearly count, as in "three or more of ten".
        count = np.tanh((own + chosen * np.tanh(own @ chosen / len(own))) / 3)
        starts |= {"the propensity score": fits[-1].slopes, "a sum": count}
    is_kept = [1, *(axis.name not in coordinates.doses for axis in coordinates.axes)]
    return dict(zip(starts, pursued(fits, np.array([*starts.values()])) * is_kept, strict=True))


def _products(
    coordinates: Coordinates, rows: Rows, strength: Array, lone: Array, columns: _Columns
) -> tuple[Array, Array]:
    """The intercept, slopes and squares, and the products of the axes that matter most."""
    axes, doses = dict(enumerate(coordinates.axes, 1)), set(coordinates.doses)
    pairs = [(0, 0)]
    columns.add("intercept", (), 1)
    for at, axis in axes.items():
        if axis.kind == "number":
            pairs.append((0, at))
            columns.add("main", (axis.name,), 1)
            # A heavy tail's square rests on a few rows, and is wild just beyond them.
            spread = max(axis.kurtosis - 1, 2)
            if weight := fading(_HEAVY_TAIL, spread) / spread:
                pairs.append((at, at))
                columns.add("square", (axis.name,), weight)

    def strongest(places: list[int], most: float) -> dict[int, float]:
        weights = leading(strength[places] + 1, most).tolist()
        return {at: weight for at, weight in zip(places, weights, strict=True) if weight}

    covariates = [at for at, axis in axes.items() if axis.name not in coordinates.doses]
    paired = strongest(covariates, min(np.sqrt(rows.size), _MOST_PAIRED))
    paired |= {at: 1.0 for at in axes if at not in covariates}
    for i, j in combinations(paired, 2):
        names = tuple(sorted({axes[i].name, axes[j].name}))
        if len(names) == 2:
            pairs.append((i, j))
            kind = "product" if doses.isdisjoint(names) else "dose product"
            columns.add(kind, names, paired[i] * paired[j], lone=lone[i, j])
    tripled = strongest([at for at in covariates if axes[at].kind == "flag"], _MOST_TRIPLED)
    tripled |= {at: 1.0 for at in axes if at not in covariates}
    triples = list(combinations(tripled, 3))
    for triple in triples:
        names = tuple(axes[at].name for at in triple)
        kind = "triple" if doses.isdisjoint(names) else "dose product"
        columns.add(kind, names, prod(tripled[at] for at in triple))
    return np.array(pairs), np.array(triples, np.intp).reshape(-1, 3)


def _varying(
    coordinates: Coordinates, rows: Rows, residuals: Array, strength: Array
) -> dict[tuple[int, int], float]:
    """Which numbers' curves may differ along which lines, and how fully.

    A dose is read at a point, where no error averages out, so its curve always may. Any other
    enters as the slope of the residuals is seen to differ between the number's bands.
    """
    reading, axes = coordinates.read(rows.block), coordinates.axes
    if not coordinates.curves or len(axes) < 2:
        return {}
    pulls = reading.lines[1:] * residuals
    sums, squares, evidence = pulls * rows.counts, pulls**2 * rows.counts, []
    for curve, cells in zip(coordinates.curves, reading.cells, strict=True):
        bands = curve.ranks[cells] * _BANDS - np.arange(_BANDS + 1)[:, None]
        bands = np.maximum(1 - np.abs(bands), 0)
        evidence.append(((bands @ sums.T) ** 2 / (bands**2 @ squares.T + 1e-9)).sum(axis=0))
    names = np.array([axis.name for axis in axes])
    is_other = names[: len(evidence), None] != names
    clear = np.maximum(np.array(evidence) - _BANDS - 1, 0) * is_other
    weights = fading(clear, 16 + 4 * np.log(clear.size))
    weights *= leading(clear.ravel(), _MOST_VARYING).reshape(clear.shape)
    for at in np.flatnonzero(np.isin(names[: len(evidence)], coordinates.doses)):
        weights[at] = is_other[at] * leading(strength[1:] + 1, _FULL)
    return {(int(at), int(line) + 1): weights[at, line] for at, line in np.argwhere(weights)}


def _add_indicators(own: Indicators, columns: _Columns) -> None:
    """Two levels are all but free. Many are drawn to their mean, as random effects would be."""
    if not own.are_levels:
        columns.add("value", (own.name,), 1 - own.shares @ own.weights + 1e-6, *own.weights)
        return
    others = 1 / (own.shares @ own.shares) - 1
    columns.add("level", (own.name,), *[np.clip(others, 1, 8) ** -1.5] * (1 + len(own.values)))
