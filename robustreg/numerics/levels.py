"""Weighted least squares on the levels of factors, without a dense column for each level."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from robustreg.numerics.arrays import Array, Indices

MOST_FACTORED = 500  # levels beside the largest factor's; more are solved by conjugate gradients


class Levels:
    """Z holds the indicators of all levels, factor after factor, and N is Z'WZ.

    The largest factor's block of N is diagonal. Eliminating it leaves the small system S for the
    levels of the other factors. A level whose rows have no weight gets the effect 0.
    """

    def __init__(self, codes: tuple[Indices, ...], w: Array) -> None:
        self.codes, self.w = codes, w
        self.starts = np.cumsum([0, *(each.max() + 1 for each in codes)])
        self.largest = k = int(np.diff(self.starts).argmax())
        self.Z = self.indicators(codes)
        self.mass = self.Z.T @ w
        self.inverse = np.divide(1, self.mass, out=np.zeros(len(self.mass)), where=self.mass > 0)
        self._own = slice(self.starts[k], self.starts[k + 1])
        self._rest = np.delete(np.arange(self.starts[-1]), self._own)
        # Row g of `_shares` holds the share of level g's weight that lies in each other level.
        blocks = [self._table(k, j) for j in range(len(codes)) if j != k]
        self._cross = sparse.hstack(
            [sparse.csr_array((len(self.mass[self._own]), 0)), *blocks], "csr"
        )
        self._shares = sparse.diags_array(self.inverse[self._own]) @ self._cross
        self._root = self._inverse_root() if len(self._rest) <= MOST_FACTORED else None

    def indicators(self, codes: tuple[Indices, ...]) -> sparse.csr_array:
        columns = np.column_stack(
            [each + start for each, start in zip(codes, self.starts, strict=False)]
        )
        rows = np.arange(0, columns.size + 1, len(codes))
        shape = len(columns), self.starts[-1]
        return sparse.csr_array((np.ones(columns.size), columns.ravel(), rows), shape)

    def _table(self, a: int, b: int) -> sparse.csr_array:
        """The weight in each cell of two factors."""
        rows, columns = np.diff(self.starts)[[a, b]]
        if rows * columns > 4 * len(self.w):
            return sparse.csr_array((self.w, (self.codes[a], self.codes[b])), (rows, columns))
        cells = np.bincount(self.codes[a] * columns + self.codes[b], self.w, rows * columns)
        return sparse.csr_array(cells.reshape(rows, columns))

    @cached_property
    def _among_rest(self) -> sparse.csr_array:
        if len(self.codes) < 3:
            return sparse.diags_array(self.mass[self._rest], shape=(len(self._rest),) * 2).tocsr()
        others = [j for j in range(len(self.codes)) if j != self.largest]
        return sparse.block_array(
            [[self._table(a, b) for b in others] for a in others], format="csr"
        )

    def _inverse_root(self) -> Array:
        """R with R R' a generalised inverse of S."""
        unit = np.sqrt(self.inverse[self._rest])
        S = (self._among_rest - self._cross.T @ self._shares).toarray()
        values, vectors = np.linalg.eigh(S * unit * unit[:, None])
        kept = values > 1e-11
        return unit[:, None] * vectors[:, kept] / np.sqrt(values[kept])

    def _solve_rest(self, B: Array) -> Array:
        if self._root is not None:
            return self._root @ (self._root.T @ B)
        shape, turned = (len(B),) * 2, self._cross.T.tocsr()
        S = LinearOperator(shape, lambda v: self._among_rest @ v - turned @ (self._shares @ v))
        scaling = sparse.diags_array(self.inverse[self._rest])
        return np.column_stack([cg(S, b, rtol=1e-11, M=scaling)[0] for b in B.T])

    def solve(self, B: Array) -> Array:
        """A solution of N A = B, for each column of B."""
        A = B * self.inverse[:, None]
        A[self._rest] = rest = self._solve_rest(B[self._rest] - self._shares.T @ B[self._own])
        A[self._own] -= self._shares @ rest
        return A

    def effects(self, V: Array) -> Array:
        """The coefficients of each column of V on the levels."""
        return self.solve(self.Z.T @ (V * self.w[:, None]))

    def outside(self, L: Array) -> Array:
        """The part of each combination of effects that the data leave open."""
        return L - (self.Z.T @ sparse.diags_array(self.w) @ self.Z @ self.solve(L.T)).T

    @cached_property
    def rank(self) -> int:
        """Without a factored S, it is exact for two factors and an upper bound for more."""
        own = np.count_nonzero(self.mass[self._own])
        if self._root is not None:
            return int(own + self._root.shape[1])
        tables = [
            self._table(self.largest, j) > 0 for j in range(len(self.codes)) if j != self.largest
        ]
        graphs = (sparse.block_array([[None, table], [table.T, None]]) for table in tables)
        linked = [graph.shape[0] - connected_components(graph)[0] for graph in graphs]
        return int(own + sum(count - own for count in linked))

    def _crossed_rows(self, codes: tuple[Indices, ...]) -> Array:
        """Rows of the other factors' indicators, adjusted for the largest, in the coordinates R."""
        assert self._root is not None
        turned = np.empty((self.starts[-1], self._root.shape[1]))
        turned[self._rest], turned[self._own] = self._root, -(self._shares @ self._root)
        return self.indicators(codes) @ turned

    def leverages(self, codes: tuple[Indices, ...]) -> Array:
        """z' N^- z for rows with these levels. Without a factored S, as for balanced factors."""
        if self._root is None:
            return self.indicators(codes) @ self.inverse - (len(codes) - 1) / self.w.sum()
        h = self.inverse[self._own][codes[self.largest]]
        for start in range(0, len(h) if self._root.size else 0, 8192):
            rows = self._crossed_rows(tuple(each[start : start + 8192] for each in codes))
            h[start : start + 8192] += np.einsum("ij,ij->i", rows, rows)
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
        return np.hstack([own.toarray(), self._crossed_rows(self.codes)])
