"""`validate`: hold out each site, transport the rest to it, and compare."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from scipy import special

from transportability.data.subset import Subset
from transportability.data.workers import one_blas_thread
from transportability.display import other_than
from transportability.display.progress import working
from transportability.errors import (
    DataError,
    LimitError,
    ModelError,
    StudyError,
    listing,
    suggestion,
)
from transportability.estimation import interface as core
from transportability.estimation.results.effect import Effect
from transportability.estimation.results.notes import blocks_disagree
from transportability.estimation.results.pooled import PooledEffect
from transportability.estimation.results.remarks import Remarks
from transportability.fitting.features import Block
from transportability.fitting.tape import Array
from transportability.fitting.terms import Part
from transportability.heterogeneity import notes
from transportability.heterogeneity.asking import checked
from transportability.heterogeneity.between import Between, mixed_interval, unknown_site
from transportability.heterogeneity.drawn import Drawn
from transportability.heterogeneity.holding_out import HeldOut
from transportability.heterogeneity.scores import specify_scores, subject_of
from transportability.heterogeneity.sites import Site, Sites, overfit
from transportability.heterogeneity.validation import Validation
from transportability.study import Sample, Study, altered

_FEWEST = 2  # independent units in each of a site's arms, without which it shows no noise
_MOST_SITES = 2000  # whose joint covariance takes seconds to factor
_FAR = 0.2  # of a site's units, beyond all other sites, which is more than chance leaves there
_LEAST_FREEDOM = 0.5  # below which the covariates have used up every comparison of the sites


@working("Validating")
def validate(study: Study, by: str | None = None, **keywords: Unpack[core.Keywords]) -> Validation:
    """Hold out each site, transport the other sites' effect to it, and compare with its own.

    The result has the spread between sites that the covariates leave, and a prediction interval for
    a new site: one with the target's covariates or, in a study with no target, an unknown one.

    Parameters
    ----------
    study : Study
        The question and its data.
    by : str, optional
        The source's column of sites, which needn't be in the diagram. The default is the study's
        `sites`, or else its several sources, a column named "site", or the one column in `blocks`.
    **keywords
        Those of `estimate`. The measure must be a difference.

    References
    ----------
    Hotz, Imbens and Mortimer (2005). Predicting the efficacy of future training programs using past
    experiences at other locations. Journal of Econometrics 125, 241–270.

    Nagashima, Noma and Furukawa (2019). Prediction intervals for random-effects meta-analysis: a
    confidence distribution approach. Statistical Methods in Medical Research 28, 1689–1702.

    Examples
    --------
    The drug does more for the old, and that is all that sets the clinics apart.

    >>> import pandas as pd
    >>> import transportability as tp
    >>> trial = pd.DataFrame({"clinic": list("ABCD") * 200, "drug": ([0] * 4 + [1] * 4) * 100})
    >>> trial["old"] = (trial.index // 8 % 5 <= trial.index % 4) * 1
    >>> trial["score"] = 4 * trial["drug"] * trial["old"] + trial.index % 3
    >>> diagram = tp.Diagram("drug [exposure] score [outcome] {drug old} -> score")
    >>> found = tp.validate(tp.Study(diagram, [tp.Source(trial, randomized="drug")]), by="clinic")
    >>> found.ok, round(found.raw_sd, 1), found.between_sd
    (True, 1.0, 0.0)
    """
    study, options = checked("tp.validate", study, keywords)
    if options.inference == "bootstrap":
        raise StudyError('tp.validate has its own variance. Give inference="analytic".')
    study = study.using(options.using)
    keywords = {**keywords, "using": None}
    has_target = any(sample.is_target and not sample.randomized for sample in study.samples)
    settings = _settings(study if has_target else _unshifted(study), keywords)
    column = site_column(study, [setting.source for setting in settings], by)
    if column and column in study.diagram.index:
        core.require_baseline("by", study, [column])
    names = sorted({n for s in settings for n in s.shared or s.own} - {column})
    names = [name for name in names if all(name in s.source.measured for s in settings)]
    core.require_baseline("adjust", study, names)
    data = _data(settings, names, column)
    with one_blas_thread(), core.advising(data):
        runs = list(_runs(data, column, names))
        held = HeldOut.pooled([HeldOut.of(run.sites, options.seed) for run in runs])
    run, between = runs[0], Between.of(held.adjusted, held.covariance, held.unknown)
    if between.freedom < _LEAST_FREEDOM:
        raise ModelError(
            f"The values of {listing(names)} tell every site from every other, so no site can "
            "check the rest. Leave out of adjust= those that whole sites share, or add sites."
        )
    anywhere = unknown_site(held.observed, held.noise, options.level)
    new, target, said = anywhere, None, run.remarks
    if has_target:
        effect = _estimated(_unclustered(study, column), column, keywords)
        new = _in_target(effect, between, _shares(effect, data, column))
        target, said = (
            effect,
            said + Remarks.of(caveats=other_than(effect.caveats, blocks_disagree)),
        )
    every, unsupported = run.sites.every, run.sites.unsupported
    labels = (site.label for site, x in zip(every, unsupported, strict=True) if x > _FAR)
    far = [Part(column, label) if column else Part(label) for label in labels]
    return Validation.of(
        held,
        between,
        by=column,
        covariates=tuple(names),
        subject=run.subject,
        measure=options.measure,
        level=options.level,
        sites=tuple(site.label for site in every),
        units=np.array([site.rows.size for site in every]),
        smaller_arms=np.array([site.smaller_arm for site in every]),
        unsupported=unsupported,
        prediction_interval=new,
        raw_prediction_interval=anywhere,
        target=target,
        caveats=(*[notes.sites_unsupported(far)] * bool(far), *said.caveats),
        notes=(notes.held_out(names), notes.meta_analysis(), *said.notes),
        assumptions=(notes.like_these_sites(), *run.assumptions),
    )


def site_column(study: Study, sources: Sequence[Sample], by: str | None) -> str | None:
    """The column of sites, or None where each source is one."""
    by, first = study.sites if by is None else by, sources[0]
    if len(sources) > 1:
        if by is None or (by in ("site", "source") and not any(by in s.columns for s in sources)):
            return None
        raise StudyError(
            f"With several sources, each is one site. Leave by= out, or for the sites in {by!r}, "
            "name one source and its target in using=."
        )
    if by is None:
        if "site" not in first.columns and len(first.blocks) != 1:
            raise StudyError(
                f"tp.validate needs several sources, or the column of sites in {first.name!r}, as "
                'in by="clinic".'
            )
        return "site" if "site" in first.columns else first.blocks[0]
    if not isinstance(by, str) or by not in first.columns:
        raise StudyError(f"{first.name!r} has no column {by!r}.{suggestion(by, first.columns)}")
    return by


def _unshifted(study: Study) -> Study:
    """With no target, the sites are the only populations, and their shifts are what is tested."""
    return altered(study, samples=tuple(replace(s, shift=frozenset()) for s in study.samples))


def _unclustered(study: Study, column: str | None) -> Study:
    """The spread between sites is estimated here, so it must not be in their noise as well."""
    samples = (
        replace(s, cluster=None) if column and s.cluster == column and not s.is_target else s
        for s in study.samples
    )
    return altered(study, samples=tuple(samples))


def _estimated(study: Study, column: str | None, keywords: Mapping[str, Any]) -> Effect:
    """A trial's sites may allocate differently, which would confound it, so they are its blocks."""
    samples = (
        replace(s, blocks=(column,))
        if column and column in s.columns and s.randomized and not s.blocks
        else s
        for s in study.samples
    )
    return core.estimate(altered(study, samples=tuple(samples)), **keywords)


def _settings(study: Study, keywords: Mapping[str, Any]) -> list[core.Setting]:
    study, options, formulas = core.plan_formulas(study, keywords)
    return [core.Setting.read("validate", study, options, formula) for formula in formulas]


def _data(settings: Sequence[core.Setting], names: Sequence[str], column: str | None) -> core.Data:
    """Each source by itself. The site is adjusted for wherever it could confound."""
    study, options, formulas = settings[0].study, settings[0].options, []
    for setting in settings:
        source = setting.source
        is_plain = set(study.treatment) <= set(source.randomized) and not study.event
        own = {*setting.shared, *setting.own, *names} - {column}
        own |= {column} if column and not (is_plain and options.missing != "impute") else set()
        alone = replace(setting, reference=source, shared=(), own=tuple(sorted(own)))
        formulas.append(alone.formula())
    extra = {}
    if column:
        # Each site gets its own allocation anyway.
        samples = (replace(s, blocks=()) if s.blocks == (column,) else s for s in study.samples)
        study = altered(study, samples=tuple(samples), categorical=(*study.categorical, column))
        study, extra = _unclustered(study, column), {settings[0].source.name: [column]}
    data = core.Data.of(study, options, formulas, extra)
    for name in filter(data.is_continuous, (*study.treatment, *study.given)):
        raise StudyError(f"A site needs rows in each arm, and {name!r} is continuous. Cut it up.")
    for holder in extra if options.missing != "drop" else ():
        if np.isnan(data.load(holder)[column or ""]).any():
            raise DataError(
                f"{column!r} has missing values in {holder!r}, and a site can't be imputed. Fill "
                'them in, or give missing="drop".',
                about=[column or ""],
            )
    return data


@dataclass(frozen=True, eq=False)
class _Among:
    """Keeps the rows of some sites."""

    columns: tuple[str]
    codes: Array

    def __call__(self, block: Block) -> Array:
        return np.isin(block[self.columns[0]], self.codes)


@dataclass(frozen=True, eq=False)
class _Run:
    sites: Sites
    subject: str
    remarks: Remarks
    assumptions: tuple[str, ...]


def _runs(data: core.Data, column: str | None, names: Sequence[str]) -> Iterator[_Run]:
    """One, or one for each imputation."""
    if data.options.missing != "impute":
        yield _run(data, column, names)
        return
    count, completed, said = core.completions(data)
    for _ in range(count):
        run = _run(data.imputed(next(completed)), column, names)
        yield replace(run, remarks=run.remarks + Remarks.of(said))


def _run(data: core.Data, column: str | None, names: Sequence[str]) -> _Run:
    sites, said, assumed = list[Site](), Remarks(), dict[str, None]()
    core.require_distinct(data, list(map(core.source_of, data.formulas)))
    for formula in data.formulas:
        source, own = core.source_of(formula), replace(data, formulas=(formula,))
        if column:
            codes, lacking = _usable(own, source, column)
            said += Remarks.of([notes.sites_left_out(lacking, _FEWEST)] * bool(lacking))
            if lacking:
                own = own.narrowed(own.scope.restricted(source, [_Among((column,), codes)]))
        with core.naming(source) if column is None else nullcontext():
            specified = specify_scores(own)
        scores, said = specified.value, said + core.told(specified)
        kept = scores.places(scores.population)
        if column:
            site = scores.pool[column][kept]
            order = np.argsort(site, kind="stable")
            codes, starts = np.unique(site[order], return_index=True)
            labels = map(data.variables[column].label, codes)
            groups = list(zip(labels, np.split(kept[order], starts[1:]), strict=True))
        else:
            groups = [(source, kept)]
        gained = overfit(scores, scores.pool[column] if column else np.zeros(len(scores.pool)))
        drawn = Drawn.of(scores.pool)
        sites += [Site.of(label, scores, gained, drawn, at, names) for label, at in groups]
        assumed |= dict.fromkeys(scores.assumed)
    subject = subject_of(scores.described(formula)["question"])
    return _Run(Sites(sites, [data.variables[n] for n in names]), subject, said, tuple(assumed))


def _usable(data: core.Data, source: str, column: str) -> tuple[Array, list[Part]]:
    """The sites with enough of both arms, and the others."""
    rows, variable = data.rows(source), data.variables[column]
    seen = {core.OBSERVED: 1.0} if core.OBSERVED in rows.block.columns else {}
    size, present = len(variable.levels or ()), np.unique(rows[column]).astype(int)
    if len(present) > _MOST_SITES:
        raise LimitError(
            f"{column!r} has {len(present):,} values, and at most {_MOST_SITES:,} sites can be "
            "held out. Name a larger grouping in by=.",
            about=[column],
        )
    arms = (rows.having({**arm, **seen}) for arm in core.arms(data))
    fewest = np.min([arm.independent_by(arm[column].astype(int), size) for arm in arms], axis=0)
    if len(codes := np.flatnonzero(fewest >= _FEWEST)) < 2:
        raise DataError(
            f"Only {len(codes)} of the {len(present):,} sites in {column!r} have {_FEWEST} "
            "independent units in each arm, and a site must show its own effect to be checked. "
            "Merge small sites, or name a larger grouping in by=.",
            about=[column],
        )
    return codes, [Part(column, variable.label(code)) for code in np.setdiff1d(present, codes)]


def _shares(effect: Effect, data: core.Data, column: str | None) -> Array:
    """How much each site counts in the estimate for the target."""
    if isinstance(effect, PooledEffect):
        return np.array(list(effect.shares.values()))
    source = data.study.sample(core.source_of(data.formulas[0]))
    assert column is not None and effect.weights is not None
    columns = data.load(source.name)
    site, counts = columns[column], columns[source.counts] if source.counts else 1.0
    weights = effect.weights
    if isinstance(source.table, Subset):
        weights = weights[source.table.laid_out(np.ones(len(site))) > 0]
    known = np.isfinite(site)
    totals = np.bincount(site[known].astype(int), np.nan_to_num(weights * counts)[known])
    return totals / totals.sum()


def _in_target(effect: Effect, between: Between, shares: Array) -> tuple[float, float]:
    """The estimate errs by its noise and by the sites that it drew on. A new site adds its own."""
    own = effect.common if isinstance(effect, PooledEffect) else effect
    se = np.ptp(own.ci) / 2 / special.ndtri((1 + own.level) / 2)
    variances = se**2 + between.plausible() * (1 + shares @ shares) + 1e-300
    return mixed_interval(own.estimate, variances, own.level)
