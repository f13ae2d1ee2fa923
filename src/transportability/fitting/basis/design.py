"""A basis, and its design matrix, which is never held whole for many rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.linalg.blas import dtrmm

from transportability.data.workers import in_order
from transportability.fitting.basis.coordinates import Coordinates
from transportability.fitting.basis.curves import CELLS, Grid, Hats
from transportability.fitting.features import Block
from transportability.fitting.linear import (
    LazyMatrix,
    Matrix,
    dense,
    quadratic_forms,
    row_blocks,
    scaled,
    sparse_rows,
)
from transportability.fitting.tape import Array

T = TypeVar("T")

_ROWS_AT_ONCE = 2048  # so that a wide block stays in the cache
_HATS_AT_ONCE = 8192  # rows, enough to pay for making them a sparse matrix
_FEW_RAMPS = 20  # in a table, whose dense products cost no more than their hats' sparse ones
_MOST_KEPT = 2**24  # entries
_FEWEST_THREADED = 2**20  # entries, whose products take long enough to pay for starting threads
_FEW_INDICATORS = 48  # columns, whose dense product costs less than a sparse one's overhead


class Shape(NamedTuple):
    """Some columns that are shrunk together: a `kind` of term in these covariates."""

    kind: str
    names: tuple[str, ...]

    @property
    def is_main(self) -> bool:
        return self.kind in ("intercept", "main", "level")


@dataclass(frozen=True, eq=False)
class Table:
    """Functions of one number or index, `along`, by grid cell. Each multiplies a `line`.

    The last so many are `ramps`, or sums of the `rising` ones.
    """

    values: Array
    ramps: int
    along: int
    line: int = 0
    rising: Array | None = None

    @cached_property
    def hats(self) -> Hats:
        own = self.values[-self.ramps :]
        return Hats.of(own if self.rising is None else self.rising, own)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Part of another fit's linear predictor, as a column."""

    of_block: Callable[[Block], Array]

    def on(self, block: Block) -> Array:
        return block.once(self, lambda: self.of_block(block))


@dataclass(frozen=True, eq=False)
class Basis:
    """The columns: products of two and of three lines, `predictors`, tables, then indicators.

    The first pair is the intercept, and a pair with the line of ones is a main effect. The
    `indices` are sums of the lines, and count on from the numbers.
    Each column has a prior `variance`, in squared residual SDs, and is one of the `shapes`.
    """

    coordinates: Coordinates
    pairs: Array
    triples: Array
    predictors: tuple[Predictor, ...]
    indices: tuple[tuple[Array, Grid], ...]
    tables: tuple[Table, ...]
    variance: Array
    shape: Array
    shapes: tuple[Shape, ...]

    @property
    def width(self) -> int:
        return len(self.variance)

    @cached_property
    def is_main(self) -> Array:
        """Whether each column is the intercept or a main effect."""
        return np.array([shape.is_main for shape in self.shapes])[self.shape]

    @property
    def is_slope(self) -> Array:
        """Whether each column is a number's straight line."""
        return np.array([shape.kind == "main" for shape in self.shapes])[self.shape]

    @property
    def names(self) -> set[str]:
        return {variable.name for variable in self.coordinates.variables}

    def __str__(self) -> str:
        return " + ".join(variable.name for variable in self.coordinates.variables)

    def on(self, block: Block) -> "Design":
        return Design(self, block)

    @cached_property
    def parts(self) -> list[slice]:
        """Where the pairs, triples and predictors stand, each table, and each one's indicators."""
        sizes = [len(self.pairs), len(self.triples), len(self.predictors)]
        sizes += [len(table.values) for table in self.tables]
        sizes += [1 + len(own.values) for own in self.coordinates.indicators]
        return [slice(end - size, end) for end, size in zip(accumulate(sizes), sizes, strict=True)]

    @cached_property
    def factored_triples(self) -> tuple[Array, Array, tuple[Array, Array]]:
        """The triples' distinct first two lines and third lines, and which of each they have."""
        pairs, pair = np.unique(self.triples[:, :2], axis=0, return_inverse=True)
        thirds, third = np.unique(self.triples[:, 2], return_inverse=True)
        return pairs, thirds, (third, pair.ravel())

    @cached_property
    def from_hats(self) -> Any:
        """The matrix that makes the columns of the dense ones, then the hats and indicators."""
        from scipy import sparse

        blocks = [sparse.eye_array(self.parts[2].stop)]
        for table in self.tables:
            blocks += [sparse.eye_array(len(table.values) - table.ramps), table.hats.heights]
        blocks.append(sparse.eye_array(self.width - sum(block.shape[1] for block in blocks)))
        is_sparse = np.repeat([0, *[0, 1] * len(self.tables), 1], [x.shape[0] for x in blocks])
        return sparse.block_diag(blocks, "csr")[np.argsort(is_sparse, kind="stable")]


class _Made(NamedTuple):
    """A block of a design's rows: the dense columns, a column to a line, and any sparse ones."""

    rows: slice
    lines: Array
    sparse: Any


class Design(LazyMatrix):
    """A product with a vector takes a few look-ups a row. Other products go by blocks of rows.

    A block has dense columns and sparse ones. Where ramps are many, their hats stand in for them
    among the sparse.
    """

    def __init__(self, basis: Basis, block: Block) -> None:
        self.basis, self.shape = basis, (block.size, basis.width)
        self.reading = basis.coordinates.read(block)
        own = [grid.cells(direction @ self.reading.lines) for direction, grid in basis.indices]
        self._cells = [*self.reading.cells, *own]
        self._predicted = [predictor.on(block) for predictor in basis.predictors]
        self._pairs, self._triples, self._predictors, *rest = basis.parts
        self._tables, self._indicators = rest[: len(basis.tables)], rest[len(basis.tables) :]
        ramps = sum(table.ramps for table in basis.tables)
        self._has_hats = block.size >= _HATS_AT_ONCE and ramps > _FEW_RAMPS * len(basis.tables)
        before = basis.parts[2 + len(basis.tables)].stop  # the indicators
        self._is_dense = basis.width - before <= _FEW_INDICATORS and not self._has_hats
        self._dense_width = basis.width if self._is_dense else before - ramps * self._has_hats
        self._is_large = block.size * (self._dense_width + 3 * len(self._cells)) > _MOST_KEPT
        self._kept: dict[int, _Made] = {}  # by first row
        self._product: tuple[Array, Array] | None = None
        self._gram: tuple[Array, Array] | None = None

    def times(self, coefficients: Array) -> Array:
        # Newton's method asks again at the point where it stopped.
        if (last := self._product) is None or not np.array_equal(last[0], coefficients):
            self._product = last = coefficients.copy(), self._times(coefficients)
        return last[1].copy()

    def _times(self, coefficients: Array) -> Array:
        return self._looked_up(coefficients) if self._held is None else coefficients @ self._held

    @property
    def _held(self) -> Array | None:
        """The columns, if they are at hand in one dense block, which is quicker than look-ups."""
        is_whole = self._is_dense and self.shape[0] <= _ROWS_AT_ONCE
        return self._kept[0].lines if is_whole and self._kept else None

    def _looked_up(self, coefficients: Array) -> Array:
        basis, lines = self.basis, self.reading.lines
        form = np.zeros((len(lines),) * 2)
        form[*basis.pairs.T] = coefficients[self._pairs]
        values = quadratic_forms(lines.T, form)
        if len(basis.triples):
            pairs, thirds, places = basis.factored_triples
            form = np.zeros((len(thirds), len(pairs)))
            form[places] = coefficients[self._triples]
            for rows, third, paired in self._triple_factors():
                values[rows] += np.einsum("ji,ji->i", np.dot(form, paired), third)
        for coefficient, line in zip(coefficients[self._predictors], self._predicted, strict=True):
            values += coefficient * line
        for table, at in zip(basis.tables, self._tables, strict=True):
            own = (coefficients[at] @ table.values).take(self._cells[table.along], mode="wrap")
            values += own * lines[table.line] if table.line else own
        for codes, at in zip(self.reading.codes, self._indicators, strict=True):
            values += coefficients[at].take(codes, mode="wrap")
        return values

    def totals(self, weight: Array) -> Array:
        return self._tallied(weight) if self._held is None else self._held @ weight

    def _tallied(self, weight: Array) -> Array:
        basis, lines = self.basis, self.reading.lines
        second, histograms = self.reading.totals(weight)
        sums = [second[*basis.pairs.T]]
        if len(basis.triples):
            each = (np.dot(x * weight[rows], two.T) for rows, x, two in self._triple_factors())
            sums.append(reduce(np.add, each)[basis.factored_triples[2]])
        sums += [[line @ weight] for line in self._predicted]
        for table in basis.tables:
            if table.line or table.along >= len(histograms):
                by = weight * lines[table.line] if table.line else weight
                histogram = np.bincount(self._cells[table.along], by, CELLS)
            else:
                histogram = histograms[table.along]
            sums.append(table.values @ histogram)
        for codes, at in zip(self.reading.codes, self._indicators, strict=True):
            sums.append(np.bincount(codes, weight, at.stop - at.start))
        return np.concatenate(sums)

    def _triple_factors(self) -> Iterator[tuple[slice, Array, Array]]:
        """By block of rows, the triples' distinct third lines and products of their first two."""
        pairs, thirds, _ = self.basis.factored_triples
        lines = self.reading.lines
        for rows in row_blocks(self.shape[0], len(pairs) + len(thirds)):
            yield rows, lines[thirds, rows], lines[pairs[:, 0], rows] * lines[pairs[:, 1], rows]

    def after(self, left: Matrix) -> Array:
        left = left if isinstance(left, np.ndarray) else left.tocsc()

        def products(rows: slice, lines: Array, sparse: Any) -> list[Matrix]:
            own = left[:, rows]
            return [own @ lines.T] if sparse is None else [own @ lines.T, own @ sparse]

        return self._as_columns(np.hstack(self._summed(products)))

    def gram(self, weight: Array) -> Array:
        if (last := self._gram) is not None and np.array_equal(last[0], weight):
            return last[1]
        root = np.sqrt(weight) if len(weight) == 0 or np.ptp(weight) else None

        def products(rows: slice, lines: Array, sparse: Any) -> list[Matrix]:
            lines = lines if root is None else lines * root[rows]
            if sparse is None:
                return [np.dot(lines, lines.T)]
            sparse = sparse if root is None else scaled(sparse, root[rows])
            return [np.dot(lines, lines.T), sparse.T @ lines.T, sparse.T @ sparse]

        gram, *rest = self._summed(products)
        gram = np.block([[gram, rest[0].T], rest]) if rest else gram
        gram = self._as_columns(self._as_columns(gram).T) * (weight[0] if root is None else 1)
        self._gram = weight, gram
        return gram

    def quadratic_forms(self, inner: Array) -> Array:
        if self._has_hats:
            inner = self.basis.from_hats @ (self.basis.from_hats @ inner).T
        split = self._dense_width
        # One triangle of a symmetric form says it all, in half the time.
        half = np.asfortranarray(inner[:split, :split] * (2 - np.eye(split)))
        across, among = 2 * inner[split:, :split], inner[split:, split:].copy()

        def forms(_: slice, lines: Array, sparse: Any) -> Array:
            own = np.einsum("ji,ji->i", dtrmm(1.0, half, lines.T, side=1).T, lines)
            if sparse is None:
                return own
            crossed = np.einsum("ij,ji->i", sparse @ across, lines)
            return own + crossed + quadratic_forms(sparse, among)

        return np.concatenate(list(self._by_block(forms)))

    def toarray(self) -> Array:
        def whole(_: slice, lines: Array, sparse: Any) -> Array:
            return lines.T if sparse is None else np.hstack([lines.T, sparse.toarray()])

        return self._as_columns(np.vstack(list(self._by_block(whole))))

    def _as_columns(self, made: Array) -> Array:
        return made @ self.basis.from_hats if self._has_hats else made

    def _by_block(self, function: Callable[[slice, Array, Any], T]) -> Iterator[T]:
        """A function of each block, on every core. Blocks are kept unless they are too many."""
        step = _HATS_AT_ONCE if self._has_hats else _ROWS_AT_ONCE

        def run(start: int) -> T:
            made = self._kept.get(start) or self._made(slice(start, start + step))
            if not self._is_large:
                self._kept[start] = made
            return function(*made)

        jobs = (partial(run, start) for start in range(0, max(self.shape[0], 1), step))
        return in_order(jobs, threaded=self.shape[0] * self.shape[1] >= _FEWEST_THREADED)

    def _summed(self, function: Callable[[slice, Array, Any], list[Matrix]]) -> list[Array]:
        sums = reduce(lambda one, other: list(map(add, one, other)), self._by_block(function))
        return list(map(dense, sums))

    def _made(self, rows: slice) -> _Made:
        basis, lines = self.basis, self.reading.lines[:, rows]
        made = np.empty((self._dense_width, lines.shape[1]))
        for at, factors in ((self._pairs, basis.pairs), (self._triples, basis.triples)):
            np.multiply(lines[factors[:, 0]], lines[factors[:, 1]], out=made[at])
        made[self._triples] *= lines[basis.triples[:, 2]]
        for column, line in zip(made[self._predictors], self._predicted, strict=True):
            column[:] = line[rows]
        start, width, places, entries = self._predictors.stop, 0, [], []
        for table in basis.tables:
            cells = self._cells[table.along][rows]
            values = table.values[: -table.ramps] if self._has_hats else table.values
            own = values.take(cells, axis=1, out=made[start : start + len(values)], mode="wrap")
            start += len(values)
            if table.line:
                own *= lines[table.line]
            if self._has_hats:
                knot, past = table.hats.knot.take(cells) + width, table.hats.past.take(cells)
                places += [knot, knot + 1]
                entries += [(1 - past) * lines[table.line], past * lines[table.line]]
                width += len(table.hats.heights)
        for codes, at in zip(self.reading.codes, self._indicators, strict=True):
            if self._is_dense:
                np.equal(np.arange(at.stop - at.start)[:, None], codes[rows], out=made[at])
            else:
                places.append(codes[rows] + width)
                entries.append(lines[0])
                width += at.stop - at.start
        return _Made(rows, made, sparse_rows(places, entries, width) if places else None)
