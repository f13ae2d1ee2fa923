"""The rule for overlap: a gap holds more of a population than chance explains, and few of an arm.

The largest empty box of k sides among n units holds about a gamma(k) / n share of their own
population, so that gives what chance explains.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from transportability.estimation.results.region import Among, Interval, Region
from transportability.estimation.specification.overlap.search import WHOLE, Box, Points, Search
from transportability.estimation.specification.overlap.sketch import SKETCH_ROWS, Axes
from transportability.estimation.specification.overlap.starts import Probe
from transportability.fitting.features import Block
from transportability.fitting.rows import Rows
from transportability.fitting.tape import Array

_RARELY = 1e-4  # how often chance alone may pass the allowance
_PROMISING = 1.7  # how thin the sample must look in a box, before all its rows are counted
_EXCUSED = 2, 5  # the least and the most by which a shift may raise chance, in several covariates
_WORTH_A_NOTE = 0.4  # of the margin
_MOST_REGIONS = 6  # each costs a search, and a clause of the message


def chance(sides: float, units: float, log_tests: float = 0.0) -> float:
    """The share that an empty region, one of so many tried, rarely exceeds by chance."""
    tail = math.log(_RARELY) - log_tests
    count = special.gammainccinv(sides, math.exp(max(tail, -500))) + max(-500 - tail, 0)
    return -math.expm1(-count / units)


def level_odds(chosen: Array, seen: Array) -> tuple[float, float]:
    """The sides and the log of the tests that some levels count as. The first is all those unseen.

    By Good (1953), the levels that weren't seen hold about as much as those seen once.
    """
    once = np.count_nonzero(seen == 1)
    return 1 + chosen[0] * once, math.log(math.comb(len(chosen), chosen.sum()))


def margin(by_chance: float) -> float:
    """How much more than chance explains a gap may hold: up to 25c, and to c + 5%."""
    return min(24 * by_chance, 0.05)


@dataclass(frozen=True)
class Overlap:
    """The `regions` beyond chance, and the share in them or beyond the source's ranges and levels.

    `excess` is what they hold beyond chance, over the margin for that. Past one, overlap fails.
    """

    regions: tuple[Region, ...] = ()
    excess: float = 0.0
    unsupported: float = 0.0


def find_gaps(
    axes: Axes,
    pool: Rows,
    arms: Mapping[str, Rows],
    sketch: tuple[Array, Array],
    size: float,
    *,
    by_arm: bool,
) -> Overlap:
    """Compare a sample and its described `arms` with the `sketch` of a population of `size`.

    Randomised arms differ only by chance, so unless `by_arm` only their levels are looked at.
    """
    (values, share), size = sketch, min(size, SKETCH_ROWS)
    block = Block(dict(zip(axes.names, values, strict=True)), len(share))
    target, order = Points(axes.coded(values), share), axes.hash(values).argsort()
    (outside, remoteness), regions = axes.outside(values), []
    # Tails that reach so far get the allowance for chance, and no margin.
    by_chance = chance(2, _both(pool.independent, size), math.log(len(axes.names)))
    for end, at in np.argwhere(remoteness @ share[outside] > by_chance):
        tail = np.array([axes.high[at], np.inf] if end else [-np.inf, axes.low[at]])
        regions.append(Region((_condition(axes, at, tail),), target.mass({at: tail}), remote=True))
        share = share * regions[-1](block)
    excess = np.inf if regions else 0.0
    for arm, rows in ({"": pool} | dict(arms)).items():
        whole = by_arm or not arm
        while (whole or axes.sizes) and len(regions) < _MOST_REGIONS and share.any():
            source = Points(axes.coded([rows[n] for n in axes.names]), rows.counts / rows.size)
            probe = Probe(axes, rows, source, Points(target.x, share), order)
            if not (gaps := [gap for gap in _gaps(probe, size, whole=whole) if gap[0] > 0]):
                break
            # A region in fewer covariates is the plainer account, even if a little smaller.
            more, region = max(gaps, key=lambda gap: round(gap[0] / len(gap[1].columns), 10))
            regions.append(replace(region, arm=arm))
            share, excess = share * region(block), excess + more
    lacking = np.any([share == 0, *(target.x[at] == 0 for at in axes.sizes)], axis=0)
    lacking[outside] = True
    return Overlap(tuple(regions), excess, float(target.share @ lacking))


def _gaps(probe: Probe, size: float, *, whole: bool) -> Iterator[tuple[float, Region]]:
    """Nearly empty regions, with their excess. Unless `whole`, only those of one's levels."""
    axes, units = probe.axes, max(probe.units.values())
    least = max(chance(1, units), _WORTH_A_NOTE * margin(chance(2, units)))
    search = Search(probe.source, probe.target, units, least, probe.width)
    levels = [{at: np.ones(count, bool)} for at, count in axes.sizes.items()]
    boxes = list(map(search.grown, [*levels, *probe.spaces(least)] if whole else levels))
    # The smaller a gap that counts, the less of it shows on a grid.
    bar = _PROMISING * min(least / (_WORTH_A_NOTE * margin(1)), 1)
    for rank, (thinner, start) in enumerate(probe.boxes() if whole and len(axes.names) > 1 else ()):
        boxes.append(search.grown(start) if thinner > bar else {})
        # A corner may be part of a gap with a slanted edge, such as a limit on a sum.
        if rank < 2 and (total := probe.slant(boxes[-1] or start, least)):
            own, theirs = (
                Points([total.read(dict(zip(axes.names, points.x, strict=True)))], points.share)
                for points in (probe.source, probe.target)
            )
            tails = Search(own, theirs, units, least, lambda *_, x=own.x: np.ptp(x))
            if box := tails.grown({0: WHOLE}):
                total = replace(total, low=box[0][0], high=box[0][1], sd=own.x[0].std())
                region = Region((total,), theirs.mass(box), own.mass(box))
                yield _excess(probe, size, region, box), region
    for box in filter(None, boxes):
        conditions = tuple(_condition(axes, at, box[at]) for at in sorted(box))
        region = Region(conditions, probe.target.mass(box), probe.source.mass(box))
        yield _excess(probe, size, region, box), region


def _excess(probe: Probe, size: float, region: Region, box: Box) -> float:
    """What a region holds beyond chance, over the margin for that."""
    units, width = min(probe.units[name] for name in region.columns), len(region.columns)
    ends = [np.isfinite(side).sum() for side in box.values() if side.dtype != bool]
    # One more side, so that a number's end has the allowance of its whole range. Each slope of a
    # sum counts as one too, as does each stray.
    sides = bool(ends) + sum(ends) + width * (width > len(box)) + region.source_share * units
    tests = math.log(math.comb(len(probe.axes.names), width) * 2 ** len(ends))
    for at, side in box.items():
        if side.dtype == bool:
            more, log = level_odds(side, probe.rows.independent_by(probe.source.x[at], len(side)))
            sides, tests = sides + more, tests + log
    # Chance does more with a box drawn around a few rows of the population, or amid a shift.
    by_chance, floor = chance(sides, units, tests), chance(sides, _both(units, size), tests)
    if width > 1:
        floor = max(floor, by_chance * _excuse(probe, box))
    is_drawn = width > 1 or ends == [2]
    fails_alone = region.share > max(by_chance + margin(by_chance), floor * is_drawn)
    return float(region.share - (by_chance if fails_alone else floor)) / margin(by_chance)


def _excuse(probe: Probe, box: Box) -> float:
    """How many times thinner the sample would be in a box, going by each side alone.

    Levels count in full, since the few units of a rare one leave wide spaces in any number.
    """
    one = 1 / probe.rows.independent
    own, theirs = (
        np.array([p.mass({at: box[at]}) for at in box]) + one for p in (probe.source, probe.target)
    )
    thinner, are_levels = theirs / own, [side.dtype == bool for side in box.values()]
    return max(
        np.clip(thinner.prod() if len(box) > 1 else 1, *_EXCUSED), thinner[are_levels].prod()
    )


def _both(units: float, size: float) -> float:
    """The units of a sample that chance would treat alike, if the population were endless."""
    return size * math.log1p(units / size)


def _condition(axes: Axes, at: int, side: Array) -> Among | Interval:
    if levels := axes.levels[at]:
        return Among(levels, tuple((np.flatnonzero(side) - 1).tolist()))
    return Interval((axes.names[at],), float(side[0]), float(side[1]), float(axes.sd[at]))
