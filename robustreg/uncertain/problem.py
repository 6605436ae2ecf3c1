"""The min-max problem in coordinates that do not depend on the units of the data.

A plane is v . (x, y) + d = 0 on centred data, with v = lam (w, -1) and lam >= 0. Losses and chance
constraints are homogeneous in (v, d), so the planes with every loss <= 1 form a convex set K. The
vertical fit maximises lam over K and the orthogonal fit |v|. We write v = basis @ z, with the basis
chosen so that K lies in the ball |z|^2 <= 2 and |v|^2 is a weighted sum of the squares of z.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robustreg.numerics.arrays import Array
from robustreg.numerics.linalg import triangle
from robustreg.uncertain.spread import Spread

ROUNDING = 16 * np.finfo(np.float64).eps
VERTICAL_PLANE = (
    "The closest plane is vertical, so no regression function attains it. Use the vertical "
    "distance, set epsilon or rescale x."
)


@dataclass
class Rows:
    """Observations: their means in z coordinates, their imprecision and their levels."""

    scores: Array
    spread: Spread
    alpha: Array
    beta: Array

    def take(self, rows: Any) -> "Rows":
        return Rows(self.scores[rows], self.spread.take(rows), self.alpha[rows], self.beta[rows])

    def reach(self, c: Array, v: Array) -> tuple[Array, Array]:
        """How far each row extends on either side of a plane, at the levels alpha and beta."""
        return c + self.spread.offset(self.alpha, v), self.spread.offset(self.beta, -v) - c


@dataclass
class Solution:
    """A plane, with the relative gap to a proven bound (NaN if there is none)."""

    z: Array
    d: float
    gap: float
    n_iter: int
    converged: bool
    line: tuple[Array, float] | None = None  # if the solver worked in slopes and intercept


class Problem:
    """Rows of (x, y) with positive weights.

    `unit` is the root mean square residual of the start, a least-squares plane in which widths
    act as a ridge. It is z = `tilt`, and lam = tilt . z / unit for every plane.
    """

    def __init__(
        self,
        means: Array,
        spread: Spread,
        w: Array,
        levels: tuple[Array, Array] | None = None,
        epsilon: float | None = None,
        orthogonal: bool = False,
    ) -> None:
        self.epsilon, self.orthogonal = epsilon, orthogonal
        n, q = means.shape
        share = w / w.sum()
        centred = means - means[0]  # first, so that a constant column becomes exactly 0
        shift = share @ centred
        centred -= shift
        self.centre, self.centred = means[0] + shift, centred
        self.widths = np.sqrt(np.einsum("i,ij,ij->j", share, spread.deviation, spread.deviation))
        R = triangle(centred, share, np.diag(self.widths))
        self.scale = np.sqrt((R * R).sum(axis=0))
        size = np.abs(self.centre) + self.scale
        scale = np.where(self.scale > ROUNDING * size, self.scale, np.inf)[:-1]
        U, s, Vt = np.linalg.svd(R[:, :-1] / scale, full_matrices=False)
        kept = s > ROUNDING * np.sqrt(q) * max((size[:-1] / scale).max(), 1)
        directions, along = (Vt[kept] / scale).T / s[kept], R[:, -1] @ U[:, kept]
        start = np.append(directions @ along, -1.0)
        self.unit = float(np.linalg.norm(R @ start))
        self.exact = self.unit <= ROUNDING * (np.abs(start) @ size)
        self.unit = 1.0 if self.exact else self.unit
        self.basis = np.zeros((q, len(along) + 1))
        self.basis[:-1, :-1], self.basis[:, -1] = directions, start / self.unit
        self.tilt = np.eye(len(along) + 1)[-1]
        if orthogonal and not self.exact:
            if not kept.all():
                raise ValueError(
                    "The closest plane is vertical, because crisp columns of X are constant or "
                    "collinear. Drop the redundant ones, or use the vertical distance."
                )
            _, lengths, rotation = np.linalg.svd(self.basis)
            rotation *= np.where(rotation[:, -1:] < 0, -1, 1)
            self.basis, self.tilt = self.basis @ rotation.T, rotation[:, -1]
            self.curvature = (lengths / lengths[0]) ** 2
        self.rows = Rows(centred @ self.basis, spread, *(levels or (np.full(n, 0.5),) * 2))

    def line(self, z: Array, d: float) -> tuple[Array, float]:
        """Slopes and intercept in the units of the data."""
        v = self.basis @ z
        size = np.abs(v[:-1]) * self.scale[:-1]
        v[:-1][size < ROUNDING * size.sum()] = 0  # a slope held at 0 by the widths of its column
        return v[:-1] / -v[-1] + 0.0, float((d - v @ self.centre) / -v[-1])

    def solution_at(self, w: Array, b: float, n_iter: int, converged: bool) -> Solution:
        """A plane from a local solver, which proves no bound."""
        v, scale = np.append(w, -1.0) / self.unit, np.where(self.scale > 0, self.scale, 1.0)
        z = np.linalg.lstsq(self.basis * scale[:, None], v * scale)[0]
        d = float(v @ self.centre + b / self.unit)
        return Solution(z, d, np.nan, n_iter, converged, (w, b))

    def worst_loss(self, z: Array, d: float) -> float:
        c = self.rows.scores @ z + d
        return float(self.rows.spread.loss(c, self.basis @ z, np.abs(c).max())[0].max())

    def objective(self, z: Array, d: float) -> float:
        v = self.basis @ z
        return self.worst_loss(z, d) / float(np.linalg.norm(v) if self.orthogonal else -v[-1])

    def check_attained(self, z: Array, d: float) -> None:
        """Refuse a plane that is vertical, or no better than the vertical plane next to it."""
        steepness = float(self.tilt @ z / np.linalg.norm(z))
        if steepness > 1e-3:
            return
        upright = z - self.tilt * (self.tilt @ z)
        if steepness < 1e-9 or (
            self.epsilon is None and self.objective(upright, d) <= self.objective(z, d) * (1 + 1e-7)
        ):
            raise ValueError(VERTICAL_PLANE)
