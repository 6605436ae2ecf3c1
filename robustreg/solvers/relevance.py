"""Learn how much each column matters to an RBF kernel, and how fast the function bends along it.

The kernel is the product over columns of 1 - a + a / (1 + g d^2), with a `strength` a and a `gamma`
g for each. 1 / (1 + g d^2) is the mean of RBF kernels whose gammas are exponential about g.
Strengths near 1 let all columns interact, small ones give a sum of one curve per column, and 0
leaves a column out. They maximise the marginal likelihood of a Gaussian process whose rows are
weighted against outliers.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import expit

from robustreg.numerics.arrays import Array, Mask
from robustreg.numerics.weighted import MAD_TO_SD, bisquare
from robustreg.solvers import kernel_loops as loops

_FIRST_GAMMA, _FIRST_RIDGE = 0.2, 0.03
_GAMMA_SD, _OTHER_SD = 1.5, 10.0  # of normal priors on the log scale, about the first values

_REACH = 14.0  # on that scale, how far a parameter may move from its first value
_STEPS = (8, 8, 30)  # of the optimiser; after each run the rows are weighed anew
_FIRST_LIMIT = 3.0  # MADs at which y is cut until there are residuals to judge it by
_FAINT = 0.5  # a column is left out if all rows together hold less signal than this much noise


class _Process:
    """A Gaussian process, and the rows' weights. A row's noise variance is the ridge over that.

    Its parameters are the log of each gamma, the logit of each strength and the log of the ridge.
    """

    def __init__(self, X: Array, y: Array, w: Array) -> None:
        p = X.shape[1]
        self.columns, self.used = np.ascontiguousarray(X.T), np.arange(p)
        self.y, self.w = y, w
        self.target, self.weights = y.clip(-_FIRST_LIMIT, _FIRST_LIMIT), np.ones(len(y))
        self.first = np.log(np.r_[np.full(p, _FIRST_GAMMA), np.full(p, 1 / p), _FIRST_RIDGE])
        self.parameters = self.first.copy()

    @staticmethod
    def unpack(parameters: Array) -> tuple[Array, Array, float]:
        gammas, strengths = parameters[:-1].reshape(2, -1)
        return np.exp(gammas), expit(strengths), float(np.exp(parameters[-1]))

    def _solve(self, K: Array, ridge: float) -> tuple[Array, Array, Array]:
        """Lower triangles of the covariance's Cholesky factor and inverse, and the centred y."""
        u = self.w * self.weights
        covariance = K + np.diag(ridge / u)
        root = lapack.dpotrf(covariance.T, overwrite_a=1)[0]
        return root.T, lapack.dpotri(root)[0].T, self.target - u @ self.target / u.sum()

    def cost(self, parameters: Array) -> tuple[float, Array]:
        """Minus twice the log posterior, with the scale of y profiled out, and its gradient."""
        gammas, strengths, ridge = self.unpack(parameters)
        K = loops.product_triangle(self.columns, gammas, strengths)
        root, inverse, y = self._solve(K, ridge)
        multipliers = lapack.dpotrs(root.T, y)[0]
        squares, count = y @ multipliers + 1e-300, np.count_nonzero(self.weights > 1e-6)
        slopes = inverse - np.outer(multipliers, multipliers * (count / squares))  # along K
        by_ridge = ridge * slopes.diagonal() @ (1 / (self.w * self.weights))
        by_kernel = loops.product_gradient(self.columns, gammas, strengths, slopes * K)
        gradient = np.append(by_kernel, by_ridge)
        sd = np.where(np.arange(len(parameters)) < len(gammas), _GAMMA_SD, _OTHER_SD)
        moved = (parameters - self.first) / sd
        value = count * np.log(squares) + 2 * np.log(root.diagonal()).sum() + moved @ moved
        return float(value), gradient + 2 * moved / sd

    def climb(self, steps: int) -> None:
        start = self.cost(self.parameters)[0]

        def gain(parameters: Array) -> tuple[float, Array]:
            value, gradient = self.cost(parameters)
            return value - start + 1000, gradient  # which makes the relative `ftol` about 0.05

        self.parameters = minimize(
            gain,
            self.parameters,
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([self.first - _REACH, self.first + _REACH]),
            options={"maxiter": steps, "ftol": 5e-5},
        ).x

    def reweigh(self) -> None:
        """Bisquare weights of the studentised errors with which the other rows predict each row."""
        gammas, strengths, ridge = self.unpack(self.parameters)
        K = loops.product_triangle(self.columns, gammas, strengths)
        for _ in range(3):
            root, inverse, y = self._solve(K, ridge)
            predicted = self.target - lapack.dpotrs(root.T, y)[0] / inverse.diagonal()
            unknown = 1 / inverse.diagonal() - ridge / (self.w * self.weights)
            errors = (self.y - predicted) / np.sqrt(ridge / self.w + unknown.clip(0))
            weights = bisquare(errors / (MAD_TO_SD * np.median(np.abs(errors)) + 1e-12))
            self.target = np.where(weights > 0, self.y, predicted)
            self.weights = np.maximum(weights, 1e-6)

    def variances(self) -> Array:
        """The variance that each column's factor gives the function, over that of the noise."""
        gammas, strengths, ridge = self.unpack(self.parameters)
        return strengths * gammas / (0.5 + gammas) / ridge  # at the mean squared distance, 2

    def keep(self, kept: Mask) -> None:
        own = np.r_[kept, kept, True]
        self.columns, self.used = self.columns[kept], self.used[kept]
        self.first, self.parameters = self.first[own], self.parameters[own]


def learn_relevance(X: Array, y: Array, w: Array, n_rows: int) -> tuple[Array, Array, Array]:
    """Each column's gamma, its strength, and its share of the function's prior variance.

    X has mean 0 and SD 1, and y has median 0 and MAD 1. The rows are distinct, and stand for
    `n_rows`. A column that is left out has 0 for all three.
    """
    process, found = _Process(X, y.clip(-1e6, 1e6), w / w.mean()), np.zeros((3, X.shape[1]))
    if X.any():
        process.keep(X.any(axis=0))
    for run, steps in enumerate(_STEPS):
        if run:
            process.reweigh()
        process.climb(steps)
        if run:
            variances = process.variances()
            process.keep(variances >= min(_FAINT / n_rows, variances.max()))
    variances = process.variances()
    found[:, process.used] = *process.unpack(process.parameters)[:2], variances / variances.sum()
    return found[0], found[1], found[2]
