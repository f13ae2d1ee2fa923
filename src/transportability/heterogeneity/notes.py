"""The words of curves, rules and held-out sites."""

from collections.abc import Sequence

import numpy as np

from transportability.display import Advised, Note, note, number
from transportability.errors import listing
from transportability.estimation.results import notes
from transportability.estimation.results.region import percent
from transportability.fitting.terms import Part

Names = Sequence[str]


@note
def curve_ends(name: str, low: float, high: float, outside: float) -> str:
    beyond = f" Of the target, {percent(outside)} lies beyond." if outside else ""
    return (
        f"The curve runs from {name} = {number(low, 3)} to {number(high, 3)}, where the target and "
        f"both arms have units.{beyond}"
    )


@note
def curve_jumps(name: str, places: Sequence[float]) -> str:
    near = " and ".join(number(place, 3) for place in places)
    return (
        f"The effect seems to jump near {name} = {near}. The intervals allow for the doubt about "
        "whether it does, and where."
    )


@note
def predicts_from(names: Names, unused: Names, target: str) -> str:
    return (
        f"Predictions use {listing(sorted(names), most=20)}. By the diagram, the treatment can't "
        "affect them, and the effect at given values of them holds in the target."
        + f" They average over {listing(unused)}, which {target!r} doesn't supply."
        * bool(unused)
    )


@note
def effect_model(learner: str | None, folds: int) -> str:
    return (
        f"The effect is modelled by {learner or 'a sparse regression on the default basis'}. Gains "
        f"and calibration are judged in {folds} folds, each by a model that never saw it."
    )


@note
def first_imputation() -> str:
    return "Predictions and the rule were learnt on the first imputation, and judged on all."


@note
def which_is_better(subject: str) -> Advised:
    return Advised(
        f"There is no rule, since nothing says which way is better for {subject}.",
        'Give tp.personalize better="lower" if less of that is better, or else better="higher".',
    )


@note
def beyond(label: str, cut: float, *, is_above: bool) -> str:
    return f"{label} {'>' if is_above else '<='} {np.format_float_positional(cut, trim='-')}"


@note
def among(label: str, levels: Sequence[Part]) -> str:
    listed = listing((each.level for each in levels), most=len(levels), joiner="or")
    return f"{label} = {listed}" if len(levels) == 1 else f"({label} = {listed})"


@note
def rule(groups: Sequence[Sequence[Note]]) -> str:
    if not any(groups):
        return "Treat everybody." if groups else "Treat nobody."
    return f"Treat where {', or where '.join(' and '.join(group) for group in groups)}."


@note
def aim(subject: str, better: str, cost: float, budget: float | None) -> str:
    worth = f" Treating costs {cost:g} in those units." * bool(cost)
    most = f" At most {budget * 100:g}% may be treated." if budget else ""
    return f"For {subject}, {better} is taken to be better.{worth}{most}"


@note
def gain(asked: Note, rivals: Names) -> str:
    over = f"the better of {listing(rivals)}" if len(rivals) > 1 else rivals[0]
    return f"The rule's gain in {notes.compared(**asked.fields)} over {over}"


@note
def gain_verdict(low: float) -> str:
    if low > 0:
        return "Choosing whom to treat does better."
    return "The data don't show that choosing whom to treat does better."


@note
def calibration(slope: float, low: float, high: float) -> str:
    if low == high:
        return "The predictions are the same for everybody."
    verdict = (
        "the data can't tell whether they say anything"
        if low <= 0 and high >= 1
        else "they vary more than the effects do"
        if high < 1
        else "they vary less than the effects do"
        if low > 1
        else "they tell people apart, by about the right amount"
    )
    return (
        f"The slope of the effect on its prediction is {number(slope, 3)} ({number(low, 3)} to "
        f"{number(high, 3)}), where 1 is ideal and 0 is useless: {verdict}."
    )


def _sites(sites: Sequence[Part]) -> str:
    return listing(name if level is None else f"{name} = {level}" for name, level in sites)


@note
def sites_left_out(sites: Sequence[Part], fewest: int) -> str:
    return (
        f"With under {fewest} independent units in an arm, a site can neither be checked nor check "
        f"the others. That leaves out {_sites(sites)}."
    )


@note
def sites_unsupported(sites: Sequence[Part]) -> str:
    return (
        f"Many units of {_sites(sites)} lie beyond the covariates of all "
        "other sites, so what is transported there is extrapolated."
    )


@note
def sites_verdict(ok: bool, p: float, names: Names) -> str:
    beyond = f", once {listing(names)} {'is' if len(names) == 1 else 'are'} allowed for"
    found = "differ no more than chance explains" if ok else "differ more than chance explains"
    return f"The sites' effects {found}{beyond * bool(names)} ({notes.chance(p)})." + (
        " That is no proof that they agree."
        if ok
        else " Something else sets them apart, so the usual interval is too narrow for a new site."
    )


@note
def held_out(names: Names) -> str:
    if not names:
        return "No covariate is shared, so each site is predicted by the others' mean effect."
    return (
        f"The other sites' scores are regressed on {listing(names, most=20)}, and averaged over "
        "the held-out site. The models' shapes were chosen once, on all the sites."
    )


@note
def meta_analysis() -> str:
    return (
        "The test is Welch's, and the SD is Paule and Mandel's. The prediction interval averages "
        "over every SD that the data allow (Nagashima, Noma and Furukawa 2019)."
    )


@note
def like_these_sites() -> str:
    return (
        "A new site differs from these no more than they differ from each other, and their "
        "unexplained differences are roughly normal."
    )
