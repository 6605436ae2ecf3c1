"""Weighted least squares on the levels of factors, without a dense column for each level."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from robustreg.numerics.arrays import Array, Indices
from robustreg.numerics.jit import jit

MOST_FACTORED = 500  # levels beside the largest factor's; more are solved by conjugate gradients
_BLOCK = 2048


# numpy's bincount and take would each make a new array as long as the data.
@jit
def add_by_level(totals: Array, codes: Indices, w: Array, values: Array) -> None:
    for i in range(len(codes)):
        totals[codes[i]] += w[i] * values[i]


@jit
def _subtract_by_level(values: Array, codes: Indices, effects: Array) -> None:
    for i in range(len(codes)):
        values[i] -= effects[codes[i]]


class Levels:
    """Z holds the indicators of all levels, factor after factor, and N is Z'WZ.

    The largest factor's block of N is diagonal. Eliminating it leaves the small system S for the
    levels of the other factors. A level whose rows have no weight gets the effect 0.
    """

    def __init__(self, codes: tuple[Indices, ...], w: Array) -> None:
        self.codes, self.w = codes, w
        self.starts = np.cumsum([0, *(each.max() + 1 for each in codes)])
        self.largest = k = int(np.diff(self.starts).argmax())
        self.mass = np.concatenate([np.bincount(each, w) for each in codes])
        self.inverse = np.divide(1, self.mass, out=np.zeros(len(self.mass)), where=self.mass > 0)
        self._own = slice(self.starts[k], self.starts[k + 1])
        self._rest = np.delete(np.arange(self.starts[-1]), self._own)
        self._others = [j for j in range(len(codes)) if j != k]
        # Row g of `_shares` holds the share of level g's weight that lies in each other level.
        self._cross = self._tables([k], self._others)
        self._shares = self._cross * self.inverse[self._own, None]
        self._root = self._inverse_root() if len(self._rest) <= MOST_FACTORED else None

    @cached_property
    def Z(self) -> sparse.csr_array:
        return self.indicators(self.codes)

    def indicators(self, codes: tuple[Indices, ...]) -> sparse.csr_array:
        columns = np.empty((len(codes[0]), len(codes)), dtype=np.int32)
        for j, each in enumerate(codes):
            columns[:, j] = each + self.starts[j]
        rows = np.arange(0, columns.size + 1, len(codes), dtype=np.int32)
        return sparse.csr_array(
            (np.ones(columns.size), columns.ravel(), rows), (len(columns), self.starts[-1])
        )

    def _tables(self, rows: list[int], columns: list[int]) -> Any:
        """The block of N for these factors: dense if that takes little more room than a column."""
        sizes = np.diff(self.starts)
        if sizes[rows].sum() * sizes[columns].sum() > 4 * len(self.w):
            cells = [
                [sparse.coo_array((self.w, (self.codes[a], self.codes[b]))) for b in columns]
                for a in rows
            ]
            is_one = len(rows) == len(columns) == 1
            return cells[0][0].tocsr() if is_one else sparse.block_array(cells, format="csr")

        def table(a: int, b: int) -> Array:
            cells = self.codes[a] * sizes[b]
            cells += self.codes[b]
            return np.bincount(cells, self.w, sizes[a] * sizes[b]).reshape(sizes[a], sizes[b])

        if len(rows) == len(columns) == 1:
            return table(*rows, *columns)
        blocks = [[table(a, b) for b in columns] for a in rows]
        return np.block(blocks) if columns else np.zeros((sizes[rows].sum(), 0))

    def _among_rest(self) -> Any:
        if len(self._others) == 1:
            return sparse.diags_array(self.mass[self._rest])
        return self._tables(self._others, self._others)

    def _inverse_root(self) -> Array:
        """R with R R' a generalised inverse of S."""
        unit = np.sqrt(self.inverse[self._rest])
        S = self._among_rest() - self._cross.T @ self._shares
        S = S.toarray() if sparse.issparse(S) else S
        values, vectors = np.linalg.eigh(S * unit * unit[:, None])
        kept = values > 1e-11
        return unit[:, None] * vectors[:, kept] / np.sqrt(values[kept])

    def _solve_rest(self, B: Array) -> Array:
        if self._root is not None:
            return self._root @ (self._root.T @ B)
        among, shares = self._among_rest(), sparse.csr_array(self._shares)
        S = LinearOperator(among.shape, lambda v: among @ v - self._cross.T @ (shares @ v))
        scaling = sparse.diags_array(self.inverse[self._rest])
        return np.reshape([cg(S, b, rtol=1e-11, M=scaling)[0] for b in B.T], B.T.shape).T

    def solve(self, B: Array) -> Array:
        """A solution of N A = B, for each column of B."""
        A = B * self.inverse[:, None]
        A[self._rest] = rest = self._solve_rest(B[self._rest] - self._shares.T @ B[self._own])
        A[self._own] -= self._shares @ rest
        return A

    def sweep(self, V: Array) -> Array:
        """Take the levels' effects out of the columns of V, in place, and return those effects."""
        sums = np.zeros((V.shape[1], self.starts[-1]))
        for column, total in zip(V.T, sums, strict=True):
            for codes, start in zip(self.codes, self.starts, strict=False):
                add_by_level(total[start:], codes, self.w, column)
        effects = self.solve(sums.T)
        for column, own in zip(V.T, effects.T.copy(), strict=True):
            for codes, start in zip(self.codes, self.starts, strict=False):
                _subtract_by_level(column, codes, own[start:])
        return effects

    def outside(self, L: Array) -> Array:
        """The part of each combination of effects that the data leave open."""
        return L - (self.Z.T @ sparse.diags_array(self.w) @ self.Z @ self.solve(L.T)).T

    @cached_property
    def rank(self) -> int:
        """Without a factored S, it is exact for two factors and an upper bound for more."""
        own = np.count_nonzero(self.mass[self._own])
        if self._root is not None:
            return int(own + self._root.shape[1])
        cross, sizes = sparse.csr_array(self._cross > 0), np.diff(self.starts)[self._others]
        rank, size = own, cross.shape[0]
        for end, count in zip(sizes.cumsum(), sizes, strict=True):
            # Each level of the largest factor is linked to those of this one that share its rows.
            graph = cross[:, end - count : end]
            graph.resize(size + count, size + count)
            graph.indices += size
            rank += size + count - connected_components(graph, connection="weak")[0] - own
        return int(rank)

    @cached_property
    def _turn(self) -> Array:
        """From indicators to those of the other factors, adjusted for the largest, times R."""
        assert self._root is not None
        turn = np.empty((self.starts[-1], self._root.shape[1]))
        turn[self._rest], turn[self._own] = self._root, -(self._shares @ self._root)
        return turn

    def leverages(self, codes: tuple[Indices, ...]) -> Array:
        """z' N^- z for rows with these levels. Without a factored S, as for balanced factors."""
        if self._root is None:
            return self.indicators(codes) @ self.inverse - (len(codes) - 1) / self.w.sum()
        h = self.inverse[self._own][codes[self.largest]]
        for start in range(0, len(h) if self._root.size else 0, _BLOCK):
            rows = sum(
                self._turn[each[start : start + _BLOCK] + at]
                for each, at in zip(codes, self.starts, strict=False)
            )
            h[start : start + _BLOCK] += np.einsum("ij,ij->i", rows, rows)
        return h

    def basis(self, with_largest: bool, most: float) -> Array | None:
        """Dense columns, orthonormal under W, that span the levels; None if over `most` of them."""
        if self._root is None or self._root.shape[1] + with_largest * self.rank > most:
            return None
        own = (
            self.Z[:, self._own] * np.sqrt(self.inverse[self._own])
            if with_largest
            else self.Z[:, :0]
        )
        return np.hstack([own.toarray(), self.Z @ self._turn])
