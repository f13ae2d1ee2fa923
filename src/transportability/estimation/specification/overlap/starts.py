"""Where a gap may be, going by a few rows of each side. Most studies' search ends here."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from transportability.estimation.results.region import Interval
from transportability.estimation.specification.overlap.search import THINNER, WHOLE, Box, Points
from transportability.estimation.specification.overlap.sketch import Axes
from transportability.fitting.rows import Rows
from transportability.fitting.tape import Array

_FEW, _WORD = 2048, 64  # rows of a side, and those that are counted as the bits of one number
_ROUGHLY = 0.7  # how much of a gap must show on them
_NARROWEST = 0.15  # SDs of an interval, for each covariate of its box: a heap of ties is no gap
_BINS, _SIZES = 12, (12, 9, 6, 4, 3, 2, 1)  # of an axis, and of its windows, the whole being first
_ENDS = np.array([(at, at + size) for size in _SIZES for at in range(_BINS + 1 - size)])
_WINDOWS = np.diff(np.eye(_BINS + 1, dtype=np.float32)[1:, _ENDS])[..., 0]
_HALVES = np.flatnonzero(np.diff(_ENDS) == _BINS // 2)[::3]
_STARTS, _BEST = 72, 4  # the halves of axes that a search starts from, and the boxes that it yields
# Each round's most sides, and the boxes kept. One that adds no side puts the oldest afresh.
_ROUNDS = ((2, 32), (3, 12), (3, 12), (4, 12), (5, 12), (5, 8), (6, 8), (6, 4))
_MOST_PAIRS = 2400  # of a box and a further axis, which bounds a round's memory
_PRIOR = 14  # units added to a box, or the thinnest would be a tiny one
_EXCUSED = 0.6  # how far a window's own thinness counts against it, since a shift thins any corner


@dataclass(frozen=True)
class Probe:
    """A sample's `rows` as the `source`, beside a `target` whose rows have this random `order`."""

    axes: Axes
    rows: Rows
    source: Points
    target: Points
    order: Array
    _spacings: dict[int, float] = field(default_factory=dict, init=False)

    @cached_property
    def units(self) -> dict[str, float]:
        """The independent units by covariate. A number that varies within clusters has more."""
        rows, share = self.rows, self.source.share
        found = dict.fromkeys(self.axes.names, rows.independent)
        for at, name in enumerate(self.axes.names) if rows.units.cluster is not None else ():
            if at not in self.axes.sizes and self.axes.sd[at]:
                totals = rows.cluster_sums((rows[name] - share @ rows[name])[:, None], share)
                worth = self.axes.sd[at] ** 2 / (np.sum(totals**2) + 1e-300)
                found[name] = float(np.clip(worth, rows.independent, rows.size))
        return found

    @cached_property
    def _own(self) -> Array:
        order = self.axes.hash([self.rows[name] for name in self.axes.names]).argsort()
        return self.source.thinned(min(_WORD * math.ceil(self.rows.size / _WORD), _FEW), order)

    @cached_property
    def _theirs(self) -> Array:
        return self.target.thinned(_FEW, self.order)

    @cached_property
    def _ordered(self) -> tuple[Array, Array]:
        return np.sort(self.source.x), np.sort(self._theirs)

    def width(self, at: int, sides: int) -> float:
        """A number's narrowest gap. The spaces that either side's rounding leaves are none."""
        if at not in self._spacings:
            steps = (np.diff(x[at]) for x in self._ordered)
            self._spacings[at] = max((np.median(x[x > 0]) for x in steps if x.any()), default=0)
        grain = min(1.5 * self._spacings[at], (self.axes.high[at] - self.axes.low[at]) / 4)
        return max(grain, _NARROWEST * self.axes.sd[at] * sides)

    def spaces(self, least: float) -> Iterator[Box]:
        """The numbers with an interval that holds about the `least` share, and next to no units."""
        # A gap with more strays is larger in proportion, so some part of it has only so many.
        strays = np.full(int(2 * least * self.rows.size / THINNER) + 1, np.inf)
        for at, (own, x) in enumerate(zip(*self._ordered, strict=True)):
            low, high = np.concatenate([-strays, own]), np.concatenate([own, strays])
            wide = high - low > _NARROWEST * self.axes.sd[at] / 3
            held = x.searchsorted(high[wide]) - x.searchsorted(low[wide], "right")
            if at not in self.axes.sizes and held.max() >= _ROUGHLY * least * _FEW:
                yield {at: WHOLE}

    def boxes(self) -> Iterator[tuple[float, Box]]:
        """Boxes between the population's quantiles, with how many times thinner the sample is."""
        x, ordered, ranks = np.hstack([self._own, self._theirs]), self._ordered[1].copy(), {}
        for at, size in self.axes.sizes.items():  # levels are put in order of that thinness
            own, share = (
                np.bincount(few[at].astype(int), None, size) for few in (self._own, self._theirs)
            )
            ranks[at] = np.argsort(share / (own + 1), kind="stable").argsort()
            x[at] = ranks[at][x[at].astype(int)]
            ordered[at] = np.sort(x[at, -_FEW:])
        places = np.arange(_BINS + 1)
        cuts = ordered[:, places * (_FEW - 1) // _BINS]
        # Ties go to the outer side of a cut, so that a rare value at either end has a window.
        cuts = np.sort(np.nextafter(cuts, np.where(places < _BINS / 2, np.inf, -np.inf)))
        cuts[:, [0, -1]] = WHOLE
        under = np.packbits(x[:, None] < cuts[..., None], axis=2).view(np.uint64)
        for thinner, sides in _beam(under, min(max(self.units.values()), _FEW)):
            box = {at: cuts[at, _ENDS[window]] for at, window in sides if window}
            for at in ranks.keys() & box.keys():
                box[at] = (ranks[at] > box[at][0]) & (ranks[at] < box[at][1])
            yield thinner, box

    def slant(self, corner: Box, least: float) -> Interval | None:
        """The sum of a corner's numbers that leaves the most beyond the sample's largest."""
        if len(corner) < 2 or self.axes.sizes.keys() & corner.keys():
            return None
        axes, inside = sorted(corner), Points(list(self._theirs), np.ones(_FEW)).within(corner)
        centre, sd = self._own[axes].mean(axis=1), self.axes.sd[axes] + 1e-300
        own, x = ((few[axes] - centre[:, None]) / sd[:, None] for few in (self._own, self._theirs))
        best = x @ inside
        if np.mean(best @ x > (best @ own).max()) < least / 2:
            return None
        steps = np.indices([3] * len(x)).reshape(len(x), -1).T - 1
        for size in (0.3, 0.15, 0.07):
            tried = best / np.linalg.norm(best) + size * steps
            beyond = tried @ x > (tried @ own).max(axis=1)[:, None] + 1e-9
            best = tried[beyond.sum(axis=1).argmax()]
        slopes = best / sd * sd[0] / (best[0] or 1)
        return Interval(tuple(self.axes.names[at] for at in axes), 0, 0, 0, tuple(slopes.tolist()))


def _beam(under: Array, units: float) -> list[tuple[float, list[list[int]]]]:
    """The thinnest boxes, as axes with their windows. `under` has each cut's rows.

    It is a beam search. Each round keeps a box's latest windows, and adds the best other.
    """
    width, by_word = len(under), under[:, 1:].reshape(-1, under.shape[2]).T.copy()

    def shares(boxes: Array) -> Iterator[Array]:
        """Each side's by box, further axis and window."""
        at, ends = boxes[..., 0], _ENDS[boxes[..., 1]]
        inside = np.bitwise_and.reduce(under[at, ends[..., 1]] & ~under[at, ends[..., 0]], axis=1)
        counts = np.bitwise_count(by_word[:, None] & inside.T[..., None])
        for words in counts[: -_FEW // _WORD], counts[-_FEW // _WORD :]:
            below = words.sum(axis=0, dtype=np.uint16).reshape(-1, _BINS).astype(np.float32)
            yield (below @ _WINDOWS).reshape(len(boxes), width, -1) / (len(words) * _WORD)

    (held,), (share,) = shares(np.zeros((1, 1, 2), int))
    credit = np.clip((held + 5 / units) / (share + 5 / units), 0.3, 3) ** _EXCUSED
    most, found = 1 + _MOST_PAIRS // width, dict[int, tuple[float, list[list[int]]]]()
    at, half = np.divmod(credit[:, _HALVES].argsort(None, kind="stable"), len(_HALVES))
    beam = np.column_stack([at, _HALVES[half]])[: min(_STARTS, most), None]
    for sides, size in _ROUNDS:
        held, share = shares(beam := beam[:, 1 - sides :])
        scores = share * credit / (held + _PRIOR / units)
        box, side = beam[..., 1].nonzero()
        scores[box, beam[box, side, 0], 1:] = 0  # an axis has one window
        windows = scores.argmax(axis=2)
        best = np.take_along_axis(scores, windows[..., None], 2)[..., 0]
        best *= credit[beam[..., 0], beam[..., 1]].prod(axis=1)[:, None]
        box, at = np.divmod(np.argsort(-best, None, kind="stable"), width)
        beam = np.hstack([beam[box], np.column_stack([at, windows[box, at]])[:, None]])
        axes = np.sort(~beam[..., 0] * (beam[..., 1] > 0)) @ (width + 1) ** np.arange(sides)
        kept = np.sort(np.unique(axes, return_index=True)[1])[: min(size, most)]  # one on each set
        beam, best = beam[kept], best[box, at][kept].tolist()
        found |= zip(axes[kept], zip(best, beam.tolist(), strict=True), strict=True)
    return sorted(found.values(), reverse=True)[:_BEST]
