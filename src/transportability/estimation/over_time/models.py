"""The models behind the gates, chosen once and pooled over periods.

The first period has models of its own, since it has no past. After it, one model gives the chance
of passing in every period. Each period has its own regression of the outcome, but they share one
basis and one prior, so that a late period with few units borrows its shapes from all.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from transportability.data import Variable
from transportability.data.distinct import row_numbers
from transportability.errors import OverlapError
from transportability.estimation.over_time.course import Gate, Kind
from transportability.estimation.over_time.question import Question
from transportability.estimation.over_time.visits import Past, Visits
from transportability.estimation.request.options import NAMED_MODELS
from transportability.fitting.basis import Basis, Coordinates, expand
from transportability.fitting.features import Block
from transportability.fitting.links import IDENTITY, LOGIT, Link, natural_link
from transportability.fitting.notation import formula_terms
from transportability.fitting.regression import Regression, prior_for, regress
from transportability.fitting.rows import Rows, Units
from transportability.fitting.shrinkage import Prior
from transportability.fitting.tape import Array, Value
from transportability.fitting.terms import Atom, Levels, Terms, number
from transportability.identification.sequential import History
from transportability.study.choices import ModelsName

_MEMORY = "the strategy's clock"
_MOST_STUDIED = 10_000  # rows that choose a basis and its prior, which more would hardly change
_SLACK = 2.0  # units' worth of ridge on plain terms, so that a rare level can't make balance fail


@dataclass(frozen=True, eq=False)
class Form:
    """A model's columns. Those of a basis have a `prior`, whose ridge is for a single unit."""

    columns: Terms | Basis
    prior: Prior | None = None
    is_saturated: bool = False
    omitted: tuple[str, ...] = ()

    def ridge(self, rows: Rows) -> Array | None:
        """How loosely weights for these rows may balance each column."""
        if self.prior:
            return self.prior.ridge / rows.size
        is_slope = np.arange(self.columns.width) > 0
        return None if self.is_saturated else is_slope * (_SLACK / rows.size)

    def regress(
        self, rows: Rows, y: Value, link: Link, *, steadied: bool = False, offset: Value = 0.0
    ) -> Regression:
        """Plain terms are fitted by maximum likelihood, unless `steadied` for a few rows' sake."""
        prior, ridge, zeros = None, self.ridge(rows), np.zeros(self.columns.width)
        if ridge is not None and self.prior:
            prior = replace(self.prior, ridge=ridge)
        elif ridge is not None and steadied:
            prior = Prior(ridge, zeros, zeros + 1, zeros, (), zeros)
        link = IDENTITY if self.is_saturated else link
        return regress(rows, self.columns, y, link, prior=prior, offset=offset)

    def __str__(self) -> str:
        if isinstance(self.columns, Terms):
            return str(self.columns)
        names = (variable.name for variable in self.columns.coordinates.variables)
        return f"a penalised basis of {', '.join(names)}"


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows of several gates that one model serves. `places` says which of each gate's they are."""

    places: Mapping[Gate, Array]
    block: Block
    variables: Sequence[Variable]

    def of_gates(self, values: Callable[[Gate], Array]) -> Array:
        return np.concatenate([values(gate)[at] for gate, at in self.places.items()])


@dataclass(frozen=True, eq=False)
class Propensity:
    """The model of passing in a pool. It has no `form` if everybody does, or nobody."""

    pool: Pool
    form: Form | None

    @cached_property
    def units(self) -> Array:
        return self.pool.of_gates(lambda gate: gate.units)

    @cached_property
    def passes(self) -> Array:
        return self.pool.of_gates(lambda gate: gate.passes) * 1.0

    def by_gate(self, chosen: Array) -> dict[Gate, tuple[Array, Block]]:
        """For each gate, some of the pool's rows: their places among the gate's, and columns."""
        found, start = {}, 0
        for gate, at in self.pool.places.items():
            if len(own := np.flatnonzero(chosen[start : start + len(at)])):
                found[gate] = at[own], self.pool.block.take(start + own)
            start += len(at)
        return found

    @cached_property
    def passers(self) -> dict[Gate, tuple[Array, Block]]:
        """The same for the rows that pass, by their places among all of the gate's that do."""
        found = self.by_gate(self.passes).items()
        return {gate: (np.cumsum(gate.passes)[at] - 1, block) for gate, (at, block) in found}

    def fit(self, people: Rows) -> Regression:
        assert self.form is not None
        rows = Rows(
            self.pool.block, people.weight[self.units], people.units, people.index[self.units]
        )
        fitted = self.form.regress(rows, self.passes, LOGIT)
        fitted.coefficients.note = None  # a unit has many rows here, and so no one leverage
        return fitted


@dataclass(frozen=True, eq=False)
class Modeller:
    """Chooses the models for the `people` of some visits. `late` columns may be incomplete."""

    question: Question
    visits: Visits
    people: Rows
    late: Sequence[str]

    def history(self, role: str, gate: Gate) -> History:
        """What the "outcome" model of a gate, or its "treatment" model of passing, depends on."""
        question, plan = self.question, self.question.plan
        taken = History() if question.is_sustained else History((question.treatment,))
        if question.taken in question.study.diagram.varying:
            taken |= History(lags=((question.taken, 0),))
        if gate.kind == "treatment" and not question.is_sustained:
            confounders = History() if plan.adherence else plan.treatment
            others = History((*plan.standardize, question.treatment))
            return confounders | others if role == "outcome" else confounders
        if gate.kind in ("treatment", "adherence"):
            # A trial's offer may fix the first treatment, but needs no adjusting for by itself.
            has_offer = not gate.period and {*plan.treatment.baseline} - {*plan.outcome.baseline}
            chosen_by = plan.outcome if has_offer and not plan.adherence else plan.treatment
            return plan.outcome | taken if role == "outcome" else chosen_by
        if gate.kind == "stay":
            return plan.transition | taken if role == "outcome" else plan.censoring
        known = plan.outcome | plan.treatment | taken
        return replace(known, lags=tuple((n, lag or int(n in self.late)) for n, lag in known.lags))

    def pasts(self, role: str, gate: Gate, *, named: bool = False) -> list[Past]:
        history = self.history(role, gate)
        if named:
            history |= self.question.named
            if gate.kind == "treatment" and self.question.is_sustained:
                history |= self.question.plan.outcome | self.question.plan.treatment
        exact = self.question.options.model(role) == "saturated"
        return self.visits.pasts(history, gate.period, exact=exact)

    def _pool(self, role: str, places: Mapping[Gate, Array]) -> Pool:
        visits, first = self.visits, next(iter(places))
        is_written = self.question.options.model(role) not in NAMED_MODELS
        pasts = self.pasts(role, first, named=is_written)
        if is_written or role == "treatment":
            pasts = list(dict.fromkeys([*pasts, Past(visits.clock)]))
        variables = list(map(visits.variable, pasts))
        rows = {gate: gate.rows[at] for gate, at in places.items()}
        columns = {
            visits.label(past): np.concatenate(
                [visits.read(past, x, g.period) for g, x in rows.items()]
            )
            for past in pasts
        }
        if role == "outcome" and first.clock is not None:
            columns[_MEMORY] = np.concatenate(
                [g.clock[at] * 1.0 for g, at in places.items() if g.clock is not None]
            )
            variables.append(Variable(_MEMORY, tuple(range(int(columns[_MEMORY].max()) + 1))))
        return Pool(places, Block(columns, sum(map(len, rows.values()))), variables)

    def blocks(self, gate: Gate) -> tuple[Block, Block]:
        """The outcome model's columns: of all who arrive as if they passed, and of those who do."""
        seen = self._pool("outcome", {gate: np.arange(len(gate.rows))}).block
        name = self.question.treatment
        due = seen if gate.due is None else Block(seen.columns | {name: gate.due}, seen.size)
        return due, seen.take(gate.passed) if gate.stops_anyone else seen

    def _groups(self, role: str, gates: Sequence[Gate]) -> dict[tuple[Kind, int], list[Gate]]:
        is_saturated, groups = self.question.options.model(role) == "saturated", defaultdict(list)
        for gate in (gate for gate in gates if gate.kind != "outcome"):
            groups[gate.kind, gate.period if is_saturated else min(gate.period, 1)].append(gate)
        return groups

    def outcome_pools(self, gates: Sequence[Gate], *, thinned: bool = False) -> list[Pool]:
        """The rows of some outcome gates: the first period's, and the later ones'."""
        pools, plain = [], self._using("glm")
        for own in (list(own) for _, own in groupby(gates, lambda gate: min(gate.period, 1))):
            stride = -(-sum(len(gate.rows) for gate in own) // _MOST_STUDIED) if thinned else 1
            places = {gate: np.arange(0, len(gate.rows), max(stride, 1)) for gate in own}
            pools.append(plain._pool("treatment", places))
        return pools

    def shape(self, pool: Pool, y: Array) -> Callable[[Block], Value]:
        """The log odds of a period's event, if the default model was asked for and has any."""
        if self.question.options.model("outcome") == "auto":
            form = self._using("auto")._form("treatment", pool, y, LOGIT)
            if prior := form.prior:
                return lambda block: block.matrix(form.columns) @ prior.start
        return lambda _: 0.0

    def expected(
        self, pool: Pool, rows: Rows, y: Array, *, is_flag: bool, offset: Value = 0.0
    ) -> Regression:
        """A period's outcome by main effects, whatever models were asked for."""
        link = natural_link(y, rows.shares, bounded=is_flag)
        form = self._using("glm")._form("treatment", pool, y, link)
        return form.regress(rows, y, link, steadied=True, offset=offset)

    def _using(self, models: ModelsName) -> "Modeller":
        options = replace(self.question.options, models=models)
        return replace(self, question=replace(self.question, options=options))

    def propensities(self, gates: Sequence[Gate]) -> list[Propensity]:
        """The models of passing, wherever somebody doesn't."""
        stopping = (
            places
            for places in self.strata(gates).values()
            if not all(gate.passes[at].all() for gate, at in places.items())
        )
        return list(map(self.propensity, stopping))

    def propensity(self, places: Mapping[Gate, Array]) -> Propensity:
        pool = self._pool("treatment", places)
        passes = pool.of_gates(lambda gate: gate.passes) * 1.0
        return Propensity(
            pool, self._form("treatment", pool, passes, LOGIT) if np.ptp(passes) else None
        )

    def strata(self, gates: Sequence[Gate]) -> dict[Hashable, dict[Gate, Array]]:
        """The rows that share a model. A treatment's go by what is due, and what was last taken."""
        strata: dict[Hashable, dict[Gate, Array]] = defaultdict(dict)
        for group, gates_of_group in self._groups("treatment", gates).items():
            for gate in gates_of_group:
                bound = (
                    np.arange(len(gate.rows)) if gate.free is None else np.flatnonzero(~gate.free)
                )
                keys = [] if gate.due is None else [gate.due[bound]]
                if gate.period and gate.kind in ("treatment", "adherence"):
                    last = Past(self.question.taken, 1)
                    keys.append(self.visits.read(last, gate.rows[bound], gate.period))
                stratum = row_numbers(keys, len(bound))
                for own in (
                    np.flatnonzero(stratum == at) for at in range(stratum.max(initial=-1) + 1)
                ):
                    strata[group, *(key[own[0]] for key in keys)][gate] = bound[own]
        return strata

    def outcomes(self, gates: Sequence[Gate], link: Link, *, alone: bool) -> dict[Gate, Form]:
        """Each gate's outcome model. Gates whose histories are alike share one.

        The prior is learnt on the eventual outcome, which may hide shapes that a period's has. So
        models that stand `alone`, with no weights to correct them, keep at least the basis's own.
        Those who stop following help to learn it, as they show the shapes where few follow.
        """
        shared: dict[Hashable, list[Gate]] = defaultdict(list)
        for group in self._groups("outcome", gates).values():
            if self.question.options.model("outcome") == "saturated":
                shared[group[0]] = group
            else:
                shared[frozenset(self.pasts("outcome", group[0]))] += group
        forms, is_event = dict[Gate, Form](), bool(self.question.study.event)
        is_shrunk = self.question.options.model("outcome") == "auto"
        for group in shared.values():
            studied = {
                g: np.arange(len(g.rows)) if g.kind == "treatment" and is_shrunk else g.passed
                for g in group
            }
            stride = 1 if len(group) == 1 else -(-sum(map(len, studied.values())) // _MOST_STUDIED)
            pool = self._pool("outcome", {gate: at[::stride] for gate, at in studied.items()})
            y = self.visits.eventual(pool.of_gates(lambda gate: gate.rows), is_event=is_event)
            if link is IDENTITY:  # each period has an intercept of its own, as have those who stop
                which = np.repeat(np.arange(len(group)), list(map(len, pool.places.values())))
                which = 2 * which + pool.of_gates(lambda gate: gate.passes)
                y = y - (np.bincount(which, y) / np.maximum(np.bincount(which), 1))[which]
            forms |= dict.fromkeys(group, self._form("outcome", pool, y, link, float(alone)))
        return forms

    def rows(self, pool: Pool, *, by_unit: bool = False) -> Rows:
        """A pool as a sample, off the tape. It is clustered as the people are, or `by_unit`."""
        units, people = pool.of_gates(lambda gate: gate.units), self.people
        counts = None if people.units.counts is None else people.counts[units]
        cluster = units if by_unit else None
        if people.units.cluster is not None:
            cluster = people.clusters[units]
        drawn = Units(people.name, None, people.weight.value[units], counts, cluster)
        return Rows.of(pool.block, drawn)

    def _form(self, role: str, pool: Pool, y: Array, link: Link, least: float = 0.0) -> Form:
        first = next(iter(pool.places))
        # Or a unit's age, repeated in each of its rows, would seem to foretell its outcome.
        rows = self.rows(pool, by_unit=len(pool.places) > 1 and role == "outcome")
        clock = self.visits.clock if role == "treatment" else None
        needed = {*map(self.visits.label, self.pasts(role, first)), _MEMORY}
        added = needed if isinstance(self.question.options.models, str) else {_MEMORY}
        asked = self.question.options.model(role)
        form = choose(
            asked,
            rows,
            pool.variables,
            y,
            link,
            clock=clock,
            added=added,
            periods=len(pool.places),
            least=least,
        )
        return replace(form, omitted=tuple(name for name in form.omitted if name in needed))


def choose(
    asked: str,
    rows: Rows,
    variables: Sequence[Variable],
    y: Array,
    link: Link,
    *,
    clock: str | None = None,
    added: set[str] | frozenset[str] = frozenset(),
    periods: int = 1,
    least: float = 0.0,
) -> Form:
    """The model that was asked for. `clock` marks one of passing, which is pooled over periods.

    A formula that leaves out one of the `added` variables gets its main effect.
    """
    if asked == "saturated":
        cells = [(Levels(variables, rows.block.columns),)] if variables else []
        return Form(Terms(tuple(cells)), is_saturated=True)
    atoms = {variable.name: _atom(variable, rows) for variable in variables}
    varying = [variable for variable in variables if np.ptp(rows[variable.name])]
    if asked not in NAMED_MODELS:
        by_name = {variable.name: variable for variable in variables}
        terms = formula_terms(asked, atoms, by_name, rows.block.columns, (), rows.counts)
        omitted = [v.name for v in varying if v.name not in terms.names]
        mains = tuple((atoms[name],) for name in omitted if name in added)
        return Form(Terms(terms.terms + mains), omitted=tuple(n for n in omitted if n not in added))
    if asked == "glm" or not varying or not np.ptp(y):
        bends = [(atoms[v.name],) * 2 for v in varying if v.name == clock]
        return Form(
            Terms((*((atom,) for name, atom in atoms.items() if name != clock or bends), *bends))
        )
    each = rows.size / periods  # the basis is as rich as one period's units can bear
    rows = rows.where(at := np.arange(len(rows)) % -(-len(rows) // _MOST_STUDIED) == 0)
    cluster = None if rows.units.cluster is None else rows.units.cluster[rows.index]
    period = Units(rows.name, None, rows.weight.value, rows.counts * (each / rows.size), cluster)
    coordinates = Coordinates.of(Rows.of(rows.block, period), varying)
    basis = expand(coordinates, rows, y[at])
    prior = prior_for(rows, basis, y[at], link, widen=clock is None, least=least)
    if rows.units.cluster is None or clock or periods == 1:
        return Form(basis, replace(prior, ridge=prior.ridge * rows.size))
    # A period's fit has one row of each unit, so its ridge needn't allow for the repeats.
    residuals = y[at] - rows.block.matrix(basis) @ prior.start
    noise = rows.shares @ residuals**2 + 1e-9 * np.var(y) if link.has_dispersion else 1.0
    ridge = noise * prior.learnt / np.where(prior.sd > 0, prior.sd, np.inf) ** 2
    return Form(basis, replace(prior, ridge=ridge))


def _atom(variable: Variable, rows: Rows) -> Atom:
    name = variable.name
    if variable.levels is None:
        return number(name, [name], rows[name])
    return Levels([variable], {name: np.arange(len(variable.levels), dtype=float)})


def require_cells(question: Question, form: Form, due: Block, time: str) -> None:
    """A saturated model says nothing of a history that nobody in its rows has."""
    assert isinstance(form.columns, Terms)
    for cells in (atom for atom in form.columns.atoms if isinstance(atom, Levels)):
        if (cells.codes(due.columns) < 0).any():
            raise OverlapError(
                f"At {time}, some units in {question.source.name!r} have a history ({cells.label}) "
                "that nobody who follows the strategy shares, so a saturated model has no cell for "
                'them. Use models="auto".',
                about=cells.names,
            )
