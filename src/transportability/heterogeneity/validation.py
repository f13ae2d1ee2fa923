"""How well each site's effect was predicted from the others, and what that says of a new one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from transportability.display import (
    Block,
    Bullets,
    Grid,
    Picture,
    Result,
    Text,
    jsonable,
    number,
    other_than,
)
from transportability.display.figure import as_svg
from transportability.estimation.results.effect import Effect
from transportability.estimation.results.heterogeneity import Heterogeneity
from transportability.estimation.results.measures import MEASURES
from transportability.estimation.results.notes import ON_MODELS
from transportability.fitting.tape import Array
from transportability.heterogeneity import notes, plots
from transportability.heterogeneity.between import Between
from transportability.heterogeneity.holding_out import HeldOut

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_SHOWN = 30  # sites in a table or a plot, which are then those furthest from their predictions


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Validation(Result):
    """Each site's own effect against the one that is transported to it, as `validate` gives them.

    Attributes
    ----------
    ok : bool
        Whether the sites differ from their predictions by no more than chance: `heterogeneity` is
        that test, at one less `level`.
    between_sd, between_sd_ci
        The SD between the sites' true effects that the `covariates` leave, and its interval.
    raw_sd, explained
        That SD with no covariates, and the share of its square that they explain, if it isn't zero.
    prediction_interval : pair
        For the true effect at a new site with the target's covariates. With no target, it is the
        `raw_prediction_interval`, which is for a site whose covariates are unknown.
    target : Effect or None
        The estimate on which that interval is centred.
    """

    by: str | None
    covariates: tuple[str, ...]
    subject: str
    measure: str
    level: float
    ok: bool
    heterogeneity: Heterogeneity
    between_sd: float
    between_sd_ci: tuple[float, float]
    raw_sd: float
    explained: float | None
    prediction_interval: tuple[float, float]
    raw_prediction_interval: tuple[float, float]
    caveats: tuple[str, ...]
    notes: tuple[str, ...]
    assumptions: tuple[str, ...]
    target: Effect | None = field(repr=False)
    sites: tuple[Any, ...] = field(repr=False)
    units: Array = field(repr=False)
    smaller_arms: Array = field(repr=False)
    unsupported: Array = field(repr=False)
    _held: HeldOut = field(repr=False)

    @classmethod
    def of(cls, held: HeldOut, between: Between, *, level: float, **known: Any) -> "Validation":
        test, (sd, low, high) = between.test(held.variance, held.freedom), between.sds(level)
        raw = Between.of(held.observed, held.noise).sds(level)[0]
        return cls(
            level=level,
            ok=test.p_value >= 1 - level,
            heterogeneity=test,
            between_sd=sd,
            between_sd_ci=(low, high),
            raw_sd=raw,
            explained=max(1 - (sd / raw) ** 2, 0.0) if raw else None,
            _held=held,
            **known,
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each site. `lower`, `upper` and `p_value` are of the difference, by itself."""
        import pandas as pd

        held = self._held
        difference, variance = held.observed - held.transported, held.difference_variance
        freedom = held.freedom * np.maximum(variance / held.variance, 1) ** 2
        tail = (1 + self.level) / 2
        columns = {"n": self.units}
        for name, value, margin in (
            ("observed", held.observed, special.stdtrit(held.freedom, tail) * held.variance**0.5),
            ("transported", held.transported, special.ndtri(tail) * held.transported_variance**0.5),
        ):
            columns |= {
                name: value,
                f"{name}_lower": value - margin,
                f"{name}_upper": value + margin,
            }
        se = np.sqrt(variance)
        margin = special.stdtrit(freedom, tail) * se
        columns |= {"difference": difference, "se": se}
        columns |= {"lower": difference - margin, "upper": difference + margin}
        columns |= {"p_value": 2 * special.stdtr(freedom, -np.abs(difference) / se)}
        columns |= {"unsupported": self.unsupported}
        return pd.DataFrame(columns, pd.Index(self.sites, name=self.by or "source"))

    def to_dict(self) -> dict[str, Any]:
        rows = zip(self.sites, self.to_frame().to_dict("records"), strict=True)
        return super().to_dict() | {"sites": jsonable([{"site": s, **row} for s, row in rows])}

    def _shown(self, fewest: float) -> "pd.DataFrame":
        frame = self.to_frame()[self.smaller_arms >= fewest]
        return frame[frame["p_value"].rank(method="first") <= _MOST_SHOWN]

    def summary(self) -> tuple[str, str]:
        """The verdict, and the interval for a new site."""
        where, beside = "whose covariates are unknown", ""
        if self.target is not None:
            where = f"with the covariates of {self.target.population}"
            beside = f" The estimate's own interval is {_span(*self.target.ci)}."
        return (
            notes.sites_verdict(self.ok, self.heterogeneity.p_value, self.covariates),
            f"At a new site {where}, the {self.level * 100:g}% prediction interval for the "
            f"{MEASURES[self.measure].label} is {_span(*self.prediction_interval)}.{beside}",
        )

    def findings(self, fewest: float = 0) -> Iterator[Block]:
        """The verdict, the table of the sites with `fewest` units in each arm, and the spread."""
        verdict, prediction = self.summary()
        each = f"{len(self.sites):,} {f'sites ({self.by})' if self.by else 'sources'}"
        yield Text(f"For the effect on {self.subject}, each of {each} was held out. {verdict}")
        shown, percent = self._shown(fewest), f"{self.level * 100:g}%"
        rows = [
            (
                str(site),
                round(x.n),
                x.observed,
                x.transported,
                x.difference,
                _span(x.lower, x.upper),
            )
            for site, x in shown.iterrows()
        ]
        header = (self.by or "Source", "Units", "Own effect", "Transported", "Difference")
        caption = "Each site's own effect, and the one that is transported to it from the others."
        if rows:
            yield Grid((*header, f"{percent} interval"), rows, caption)
        if len(rows) < len(self.sites):
            yield Text(
                f"Only {len(rows)} sites are shown: those that fit worst"
                + (f", among those with {fewest} units in each arm." if fewest else ".")
            )
        explained = (
            ""
            if self.explained is None or not self.covariates
            else f" Without the covariates it is {number(self.raw_sd, 3)}, so they explain "
            f"{self.explained:.0%} of the variance."
        )
        yield Text(
            f"The unexplained SD between the sites' effects is {number(self.between_sd, 3)} "
            f"({percent} CI {_span(*self.between_sd_ci)}).{explained}"
        )
        yield Text(prediction)

    def blocks(self) -> Iterator[Block]:
        yield from map(Text, self.caveats)
        yield from self.findings()
        yield Picture(lambda: as_svg(self.plot()), "Each site's own and transported effects")
        yield Bullets("Method: doubly robust scores.", other_than(self.notes, *ON_MODELS))
        yield Bullets("It assumes that:", self.assumptions)

    def plot(self, fewest: float = 0) -> "Figure":
        """Own and transported effects, for the sites with `fewest` units in each arm."""
        label = MEASURES[self.measure].label
        return plots.sites_plot(self._shown(fewest), self.prediction_interval, label, self.level)


def _span(low: float, high: float) -> str:
    return f"{number(low, 3)} to {number(high, 3)}"
