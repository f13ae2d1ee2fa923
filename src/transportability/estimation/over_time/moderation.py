"""A variance that doesn't hang on the outcomes that a few heavy units happened to have.

Over many periods, weights multiply until a handful of followers carry an arm. Where none of them
has the event, the risk and its sandwich variance are too low together, as in Wald's interval for a
rare proportion. So a row's own residual counts only up to a cap on its weight. The rest of its
variance is what a regression on all followers expects of such a row: a martingale's predictable
variation, in place of the observed one (Andersen and others 1993, section II.3). That
regression is trusted only as far as the heavy rows bear it out.

The estimate is unchanged. So is the variance, in large samples and where the weights are even.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from transportability.estimation.over_time.course import Gate
from transportability.estimation.over_time.estimators import Means, Responses
from transportability.estimation.over_time.models import Modeller, Pool
from transportability.fitting.features import Block
from transportability.fitting.links import LOGIT, natural_link
from transportability.fitting.regression import Regression, regress
from transportability.fitting.rows import Rows, unexplained
from transportability.fitting.tape import Array, Tracked, Value, group_sums
from transportability.fitting.terms import Terms, number
from transportability.fitting.variance import Noise

_SLIGHT = 0.01  # a share, beyond an even one, that is too small for one outcome to skew a mean


@dataclass(frozen=True, eq=False)
class _Split:
    """A pool's outcomes, as what is `kept` and an error with an `sd` in the `heavy` rows."""

    pool: Pool
    code: int
    kept: Array
    heavy: Array
    sd: Array
    freedom: float

    @property
    def cells(self) -> Array:
        """A number for each heavy row's visit and kind of event, which is the same in every arm."""
        return 2 * self.pool.of_gates(lambda gate: gate.rows)[self.heavy] + self.code

    def stand_ins(self, normals: Tracked) -> Iterator[tuple[tuple[Gate, int], Value]]:
        errors, heavy, start = normals * self.sd, self.heavy, 0
        for gate in self.pool.places:
            end = start + len(gate.rows)
            own = slice(*np.searchsorted(heavy, [start, end]))
            added = group_sums(errors[own], heavy[own] - start, end - start)
            yield (gate, self.code), added + self.kept[start:end]
            start = end


def moderated(
    arms: Sequence[Means], modeller: Modeller, natural: Sequence[Gate]
) -> list[Responses]:
    """For each arm, outcomes that stand in for the observed ones while the variance is taken.

    The `natural` course's gates hold everybody, whose risks show shapes that a few followers can't.
    """

    @cache
    def shape(at: int, code: int) -> Callable[[Block], Value]:
        ends = [gate for gate in natural if gate.kind == "outcome"]
        pool = modeller.outcome_pools(ends, thinned=True)[at]
        return modeller.shape(
            pool, pool.of_gates(partial(arms[0].fitted.course.response, code=code))
        )

    splits = [list(_splits(arm, modeller, shape)) for arm in arms]
    normals = _normals([split for own in splits for split in own], modeller.people.name)
    return [dict(x for split in own for x in split.stand_ins(normals[split])) for own in splits]


def _normals(splits: Sequence[_Split], name: str) -> dict[_Split, Tracked]:
    """Each heavy row's error, in units of its SD. It is the same in every arm that has the row.

    Its degrees of freedom are the least among the pools in which it is heavy.
    """
    if not splits:
        return {}
    cells = np.unique(np.concatenate([split.cells for split in splits]))
    places = {split: np.searchsorted(cells, split.cells) for split in splits}
    normals, is_new = Tracked(np.zeros(len(cells))), np.ones(len(cells), bool)
    for split in sorted(splits, key=lambda split: split.freedom):
        new = places[split][is_new[places[split]]]
        noise = Noise(name, 1.0, is_bias=True, freedom=split.freedom)
        normals += group_sums(Tracked(np.zeros(len(new)), note=noise), new, len(cells))
        is_new[new] = False
    return {split: normals[at] for split, at in places.items()}


def _splits(
    arm: Means, modeller: Modeller, shape: Callable[[int, int], Callable[[Block], Value]]
) -> Iterator[_Split]:
    course = arm.fitted.course
    if not course.method.has_weights:
        return
    excess = {gate: _excess(arm.weighted[gate]) for gate in course.gates if gate.kind == "outcome"}
    for at, pool in enumerate(modeller.outcome_pools(list(excess))):
        if (part := pool.of_gates(excess.__getitem__)).any():
            for code in (1, 2) if course.is_event else (1,):
                if np.ptp(y := pool.of_gates(partial(course.response, code=code))):
                    offset = shape(at, code)(pool.block) if course.link is LOGIT else 0.0
                    yield _split(arm, modeller, pool, code, y, part, offset)


def _excess(rows: Rows) -> Array:
    """The part of each row's variance that comes from its weight above the cap."""
    share, cap = rows.shares / rows.counts, 1 / rows.size + _SLIGHT
    excess = 1 - (cap / np.maximum(share, cap)) ** 2
    if rows.units.cluster is None:
        return excess
    # Only their own residuals can show how a cluster's rows go together.
    clusters = rows.clusters
    return excess * share / np.maximum(np.bincount(clusters, rows.shares)[clusters], cap)


def _split(
    arm: Means, modeller: Modeller, pool: Pool, code: int, y: Array, part: Array, offset: Value
) -> _Split:
    rows = modeller.rows(pool)
    fitted = modeller.expected(
        pool, rows, y, is_flag=arm.fitted.course.link is LOGIT, offset=offset
    )
    mean, squares, heavy = y - fitted.residuals, fitted.residuals**2, np.flatnonzero(part)
    variances = _variances(rows, fitted, mean)
    pull = part * pool.of_gates(lambda gate: arm.weighted[gate].shares) ** 2 / rows.counts
    if (seen := pull @ squares) > (expected := pull @ variances):
        part = part * (expected / seen)  # which leaves at least three quarters of what is seen
    sd = np.sqrt(part * variances / rows.counts)
    freedom = (rows.counts @ squares) ** 2 / (rows.counts @ squares**2)  # about the events
    kept = mean + np.sqrt(1 - part) * fitted.residuals
    return _Split(pool, code, kept, heavy, sd[heavy], freedom)


def _variances(rows: Rows, fitted: Regression, mean: Array) -> Array:
    """The outcome's variance as a function of its mean, which for a cost is a steep one."""
    left = unexplained(fitted.leverage.values)
    if fitted.link is LOGIT:
        return mean * (1 - mean) / left
    squares, terms = fitted.residuals**2 / left, Terms(((number("mean", ["mean"], mean),),))
    by_mean = replace(rows, block=Block({"mean": mean}, len(rows)))
    link = natural_link(squares, rows.shares, bounded=False)
    return squares - regress(by_mean, terms, squares, link).residuals
