"""The default fit of a model with smooth terms: penalised least squares under resistant weights.

A first curve comes from the rows that are not remote in any variable. The errors with which it
predicts each row then go to the row-wise default fit, whose error model gives the final weights.
"""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array
from scipy.special import chdtri

from robustreg.adaptive.fitting import fit_rows
from robustreg.adaptive.smoothness import spectra, update_variances
from robustreg.data.model import ModelData
from robustreg.data.roles import Roles
from robustreg.data.smooths import MOST_COLUMNS
from robustreg.fits import Curves, ErrorModel, Fit, Scores
from robustreg.numerics.arrays import Array, Indices, Mask
from robustreg.numerics.linalg import column_variances, spectrum
from robustreg.numerics.weighted import MAD_TO_SD
from robustreg.robust.subsets import select

HUBER = 1.345  # scales
RAMP = (1.5, 4.0)  # scales between which a weight of the start falls from 1 to 0
READMITTED = 3.0  # scales within which a remote row must be predicted
REMOTE = 2.5  # MADs from a variable's median, beyond which a row must first be predicted
# The most that a curve's uncertainty adds to the variance of a remote row's error: the larger of
# these multiples of the noise variance and of the curve's own variance.
DOUBT_OF_NOISE, DOUBT_OF_CURVE = 2.0, 0.1
GAP = 1.5  # a remote value is cut off by being this many times as far out as the one before
EXPLAINED = 2 / 3  # the share of the first start's outliers that the second must fit
CHARGE = 3.0  # for an outlier, in log likelihood
MOST_READMISSIONS, MOST_ROUNDS = 8, 5
SETTLED = 0.75  # scales (more at a gross error) that a curve may move in the last round
RANKS = np.linspace(0.02, 0.98, 5)
PERSISTENT = 0.95  # the largest autocorrelation that is allowed for
EXACT = 1e-9  # errors below this share of the spread of y are rounding
RESOLUTION = 1e-3  # and those below this share may be the splines' own, so they are not outliers
SANDWICH_ROWS = 50  # at this many rows, the sandwich and the equal-variance matrix count alike
SATURATED = (
    "The rows that fit the model are too few to determine its curves and the error variance, so "
    "there are no honest intervals."
)


def _spread(deviations: Array, w: Array) -> float:
    return MAD_TO_SD * select(np.abs(deviations), w, 0.5)


def _distances(variables: Array, w: Array) -> tuple[Array, Mask]:
    """Each row's greatest distance from a column's median, in MADs; and whether a gap cuts it off.

    Zeros are passed over, since they fill a column that belongs to one level of a factor.
    """
    distances, detached = np.zeros(len(w)), np.zeros(len(w), dtype=bool)
    for x in np.ascontiguousarray(variables.T):
        own = w * (x != 0)
        if not (own.any() and (spread := _spread(deviations := x - select(x, own, 0.5), own))):
            continue
        z = (x != 0) * deviations / spread
        distances = np.maximum(distances, sizes := np.abs(z))
        for side in (z, -z) if sizes.max() > REMOTE else ():
            steps = np.r_[
                side[(side <= REMOTE) & (w > 0)].max(), np.sort(side[(side > REMOTE) & (w > 0)])
            ]
            detached |= side >= steps[1:][steps[1:] > GAP * steps[:-1]].min(initial=np.inf)
    return distances, detached


class _Additive:
    """The working design [1, linear terms, smooth terms, y], and its penalised fits.

    The linear terms are made orthonormal and are free. Each coefficient of a smooth term has a
    prior variance, in units of the noise variance: its penalty is the inverse of that.
    """

    def __init__(self, data: ModelData) -> None:
        X, w, blocks = data.X, data.frequencies, data.smooths
        curved = np.concatenate([np.arange(b.columns.start, b.columns.stop) for b in blocks])
        linear = np.delete(np.arange(X.shape[1]), curved)
        self.linear, self.curved, self.w = linear, curved, w
        self.drivers = np.sort(np.r_[linear, [block.columns.start for block in blocks]])
        distances, detached = _distances(X[:, self.drivers], w)
        self.remote = distances > max(REMOTE, select(distances, w, 0.5))
        self.detached = detached & self.remote
        near = w * ~self.remote
        self.origin = near @ X / near.sum()
        self.height = select(data.y, w, 0.5)
        self.unit = _spread(data.y - self.height, w * (data.y != self.height) + 1e-9 * w) or 1.0
        tamed = w * np.maximum(distances, REMOTE) ** -2.0  # or a wild value would set the units
        self.axes = _orthonormal_axes(X[:, linear] - self.origin[linear], tamed)
        self.free = free = 1 + self.axes.shape[1]
        self.D = D = np.empty((len(w), free + len(curved) + 1))
        D[:, 0], D[:, 1:free] = 1.0, (X[:, linear] - self.origin[linear]) @ self.axes
        D[:, -1] = ((data.y - self.height) / self.unit).clip(-1e100, 1e100)
        self.bounds = np.cumsum([0] + [1 + len(block.roughness) for block in blocks])
        for block, start, stop in zip(blocks, self.bounds, self.bounds[1:], strict=False):
            own = block.columns
            np.subtract(X[:, own], self.origin[own], out=D[:, free + start : free + stop])
        self.plain = self._products(near)
        self.shapes = spectra(np.concatenate([np.r_[1.0, block.roughness] for block in blocks]))
        self.variances = np.where(self.shapes[0] > 0.01, self.shapes[0], 0.0)
        self.generous, self.design_effects = self.variances.copy(), np.ones(len(curved))

    def _products(self, w: Array) -> Array:
        rows = np.flatnonzero(w)
        scaled = self.D[rows]
        scaled *= np.sqrt(w[rows])[:, None]
        return scaled.T @ scaled

    def _gram(self, weights: Array) -> Array:
        """The weighted cross-products. If most weights are 1, the plain ones are mended."""
        change = self.w * (weights - ~self.remote)
        if 2 * np.count_nonzero(change) > len(change):
            return self._products(self.w * weights)
        gram = self.plain + self._products(change.clip(0)) - self._products((-change).clip(0))
        gram[-1] = gram[:, -1] = (self.w * weights * self.D[:, -1]) @ self.D  # y may be wild
        return gram

    def weigh(self, weights: Array, count: float, passes: int = 1) -> None:
        """Adapt the smoothness to these weights of the rows, `count` of which are trusted."""
        self.weights, free = weights, self.free
        self.gram = gram = self._gram(weights)
        gram[range(free), range(free)] += 1e-12 * gram[0, 0]  # rejected rows may leave one open
        along = _inverse_root(gram[:free, :free]).T @ gram[:free, free:]
        rest = gram[free:, free:] - along.T @ along
        df, floor = max(count - free, 1.0), 1e-14 * gram[-1, -1] + 1e-300
        for _ in range(passes):
            update_variances(
                rest, self.bounds, self.shapes, self.design_effects, df, floor,
                self.variances, self.generous,
            )  # fmt: skip

    def solve(self, variances: Array) -> tuple[Array, Array]:
        """The coefficients, and a triangular root of their posterior covariance over the noise."""
        variances = np.concatenate([np.full(self.free, np.inf), variances])
        used = np.flatnonzero(variances)
        root = np.zeros((len(self.gram) - 1, len(used)))
        root[used] = _inverse_root(self.gram[np.ix_(used, used)] + np.diag(1 / variances[used]))
        return root @ (self.gram[-1, :-1] @ root), root

    def residuals(self, theta: Array) -> Array:
        return self.D @ np.append(-theta, 1.0)

    def penalties(self, noise: float) -> Array:
        """What each smooth coefficient's prior adds to the variance of its score."""
        return noise * self.design_effects / self.generous

    def errors(self, precision: Array | float = 1.0) -> Array:
        """The error with which the other rows predict each row, shrunk to the SD of its noise.

        Far from the other rows a curve could do anything, and so would excuse any outlier. So at
        a remote row its uncertainty is capped. That of the linear terms counts in full.
        """
        theta, root = self.solve(self.variances)
        rows = self.D[:, :-1] @ root
        linear = np.einsum("ij,ij->i", rows[:, : self.free], rows[:, : self.free])
        curved = np.einsum("ij,ij->i", rows[:, self.free :], rows[:, self.free :])
        left = np.maximum(1 - self.weights * (linear + curved), 1e-9)
        residuals = self.residuals(theta)
        residuals[np.abs(residuals) < EXACT] = 0.0
        u = self.w * self.weights
        ratio = float(u @ (self.D[:, -1] - residuals) ** 2 / (u @ residuals**2 + 1e-20))
        cap = np.where(self.remote, max(DOUBT_OF_NOISE, DOUBT_OF_CURVE * ratio), np.inf)
        variance = 1 + precision * linear / left + np.minimum(precision * curved / left, cap)
        errors = residuals / left / np.sqrt(variance)
        most = 2 * _spread(errors, self.w)
        return np.where(
            (np.abs(errors) < RESOLUTION) & (most < RESOLUTION / 2),
            errors.clip(-most, most),
            errors,
        )

    def lift(self, theta: Array) -> Array:
        """Working coefficients, or columns of them, as the fit at `origin` and the slopes of X."""
        lifted = np.empty((1 + len(self.origin), *theta.shape[1:]))
        lifted[0], lifted[1 + self.curved] = theta[0], theta[self.free :]
        lifted[1 + self.linear] = self.axes @ theta[1 : self.free]
        return lifted

    def as_fit(self, theta: Array, shift: float = 0.0) -> Fit:
        lifted = self.unit * self.lift(theta)
        at_origin = self.height + lifted[0] + self.unit * shift
        return Fit(lifted[1:], float(at_origin - self.origin @ lifted[1:]))


def _orthonormal_axes(X: Array, w: Array) -> Array:
    """Independent combinations of the columns, with variance 1."""
    if not X.size:
        return np.empty((0, 0))
    X = X - X[w.argmax()]  # so that a constant column is exactly 0
    X -= w @ X / w.sum()
    units = np.sqrt(column_variances(X, w)) + 1e-300
    variances, axes = spectrum(X / units, w)
    return axes / np.sqrt(variances) / np.where(X.any(axis=0), units, np.inf)[:, None]


def _inverse_root(A: Array) -> Array:
    """The inverse of A's upper Cholesky factor, with a ridge if rounding calls for one."""
    for ridge in (0.0, 1e-12, 1e-8):
        root, failed = lapack.dpotrf(A + np.diag(ridge * A.diagonal()))
        if not failed:
            break
    return lapack.dtrtri(root)[0]


def _descend(model: _Additive, inside: Mask, weights: Array) -> Array:
    """From these weights to a resistant curve, and its errors. Other rows join once predicted.

    Huber's weights come first. They never reject a row, so a narrow peak still draws the curve.
    """
    w = model.w
    model.weigh(inside * weights, float(w @ inside))
    for _ in range(2):
        errors = model.residuals(model.solve(model.variances)[0])
        model.weigh(
            inside * HUBER / np.maximum(_sizes(errors, w * inside), HUBER), float(w @ inside)
        )
    for step in range(MOST_READMISSIONS):
        errors = model.errors()
        sizes = _sizes(errors, w * inside)
        back = ~inside & (sizes < READMITTED)
        if step and not w @ back:
            break
        inside = inside | back
        model.weigh(inside * np.interp(sizes, RAMP, [1, 0]), float(w @ inside))
    return errors


def _leaves_a_stretch(model: _Additive, errors: Array) -> bool:
    """Whether the large errors of one sign gather along some smooth term, by a chi-square test."""
    w, columns = model.w * ~model.detached, model.D[:, model.free : -1]
    signs = np.sign(errors) * (_sizes(errors, w) > READMITTED)
    signs -= w @ signs / w.sum()
    variances = np.einsum("ij,ij,i->j", columns, columns, w) * (w @ signs**2 / w.sum()) + 1e-300
    statistics = np.add.reduceat(((w * signs) @ columns) ** 2 / variances, model.bounds[:-1])
    return bool((statistics > chdtri(np.diff(model.bounds), 1e-4)).any())


def _surprise(errors: Array, w: Array) -> float:
    """Minus the log likelihood of errors that are normal or, at a charge, of any size at all."""
    scale, sizes = max(_spread(errors, w), RESOLUTION), _sizes(errors, w)
    return float(w @ (np.log(scale) + np.minimum(sizes**2 / 2, CHARGE + np.log1p(sizes))))


def _start(model: _Additive) -> tuple[_Additive, Array]:
    """A first curve and its errors, from weights that fall with the distance from the median of y.

    That may take a step, a steep rise after a long flat or the long tail of a variable for
    outliers. So if it leaves out a stretch, least squares on all rows that no gap cuts off is a
    second start. It wins if it fits most of those rows, and its errors are likelier.
    """
    other, near = copy(model), model.w * ~model.detached
    other.variances, other.generous = model.variances.copy(), model.generous.copy()
    errors = _descend(model, ~model.remote, np.maximum(np.abs(model.D[:, -1]) / 2, 1) ** -2.0)
    if _leaves_a_stretch(model, errors):
        rival = _descend(other, ~model.detached, np.ones(len(near)))
        left = near * (_sizes(errors, near) > READMITTED)
        explained = left @ (_sizes(rival, near) < READMITTED) > EXPLAINED * left.sum()
        if explained and _surprise(rival, near) < _surprise(errors, near):
            return other, rival
    return model, errors


def _sizes(errors: Array, w: Array) -> Array:
    return (np.abs(errors) / max(_spread(errors, w), RESOLUTION)).clip(0, 1e50)


class _Noise:
    """What the row-wise default fit makes of a curve's errors.

    It sees them against all that their variance may follow: the variables, cut to the range of the
    rows that are not remote, and the rank of the curve's height. No row may stand far out in these,
    or a slight slope would decide whether it is an outlier.
    """

    def __init__(self, data: ModelData, model: _Additive, errors: Array, screen: bool) -> None:
        w, self.drivers, roles = data.frequencies, model.drivers, data.roles
        self.curve = model.as_fit(model.solve(model.variances)[0])
        near = data.X[:, self.drivers][~model.remote & (w > 0)]
        self.limits, heights = (near.min(axis=0), near.max(axis=0)), self.curve.predict(data.X)
        self.quantiles = np.array([select(heights, w, share) for share in RANKS])
        self.quantiles += RANKS * (1e-6 * model.unit)  # or rounding would rank a flat curve
        X = self._driving(data.X)
        roles = roles and Roles(*(np.append(mask[self.drivers], False) for mask in roles))
        judged = ModelData(X, errors, w, data.groups, roles, data.weights, data.time)
        fit = fit_rows(judged, False, screen)
        self.found = fit.noise
        assert fit.rows and fit.scores
        self.rows, self.scale, self.scores = fit.rows, model.unit * (fit.scale or 0.0), fit.scores()
        self.unit, self.count = model.unit, float(w @ ~fit.rows.outliers)
        self.weights, self.residuals = fit.rows.weights, np.zeros(len(w))
        if not self.scores.reason:
            self.weights, self.residuals = self.scores.weights, self.scores.residuals
        u = w * self.weights
        self.variance = float(u @ self.residuals**2 / u.sum())  # of a score
        # Weights for heavy tails would pull the intercept to the mode of skewed errors.
        self.shift = float(u @ (fit.predict(X) - errors) / u.sum())
        trusted = fit.rows.weights > 0
        self.precision = np.divide(self.weights, fit.rows.weights, np.ones(len(w)), where=trusted)

    def error_model(self) -> ErrorModel | None:
        """What was found, in terms of the caller's columns and units."""
        if (found := self.found) is None:
            return None
        driver = (
            found.driver if found.driver is None else int(np.r_[self.drivers, -1][found.driver])
        )
        return replace(found, driver=driver, shift=self.unit * self.shift if found.shift else 0.0)

    def _driving(self, X: Array) -> Array:
        ranks = np.interp(self.curve.predict(X), self.quantiles, RANKS).round(6)
        return np.ascontiguousarray(np.column_stack([X[:, self.drivers].clip(*self.limits), ranks]))

    def reach(
        self, X: Array, weights: Array | None, level: float
    ) -> tuple[Array | float, Array | float]:
        below, above = self.scores.reach(self._driving(X), weights, level)
        return self.unit * below, self.unit * above


def _design_effects(model: _Additive, noise: _Noise, data: ModelData, least: float) -> Array:
    """How much dependent rows raise the variance of each smooth column's score.

    Without this, a curve would follow the errors that neighbours share. It is Moulton's factor for
    clusters, and Bartlett's for a first-order autoregression in time. The correlation of the errors
    is taken to be at `least` this.
    """
    if (data.groups is None and data.time is None) or not noise.variance:
        return np.ones(len(model.curved))
    w, errors = model.w, noise.residuals
    columns = model.D[:, model.free : -1] * np.sqrt(noise.weights)[:, None]
    squares, variance = w @ columns**2 + 1e-300, w @ errors**2 / w.sum()
    if data.groups is None:
        order = np.argsort(cast(Indices, data.time))
        order = order[w[order] > 0]
        now, before = order[1:], order[:-1]
        correlation = np.clip(np.mean(errors[now] * errors[before]) / variance, least, PERSISTENT)
        carried = correlation * (w[now] @ (columns[now] * columns[before]) / squares).clip(0, 1)
        return (1 + carried) / (1 - carried)
    sizes = np.bincount(data.groups, w)
    shared = np.sum(np.bincount(data.groups, w * errors) ** 2) - w @ errors**2
    correlation = np.clip(shared / max(float(sizes @ (sizes - 1)), 1) / variance, least, 1)
    sums = csr_array((w, (data.groups, np.arange(len(w))))) @ columns
    return 1 + correlation * np.maximum((sums**2).sum(axis=0) / squares - 1, 0)


def _scores(model: _Additive, noise: _Noise) -> Scores:
    """Of the fit in which every term is a curve. The bias that smoothing may cause is that of the
    Bayesian view, so the bands hold their level on average along a curve."""
    (theta, root), w, unit = model.solve(model.generous), model.w, model.unit
    theta[0] += noise.shift
    estimate = unit * model.lift(theta)
    estimate[0] += model.height
    design = model.D[:, :-1] @ root * np.sqrt(noise.weights)[:, None]
    leverages = np.einsum("ij,ij->i", design, design).clip(0, 1)
    df = noise.count - float(w @ leverages)
    if df < 1 or noise.scores.reason:
        return Scores(model.origin, estimate, max(df, 1.0), noise.reach, SATURATED)
    # The errors are studentised, so this sandwich is HC2. It is noisy in small samples, and at a
    # remote row, so there it is drawn towards the matrix for equal variances.
    share = (1 - leverages) / (1 + SANDWICH_ROWS / noise.count)
    squares = share * noise.residuals**2 + (1 - share) * noise.variance
    prior = root[model.free :] * np.sqrt(model.penalties(noise.variance))[:, None]
    return Scores(
        model.origin, estimate, df, noise.reach,
        bread=model.lift(root),
        design=design,
        residuals=unit * noise.residuals * np.sqrt(1 - leverages),
        weights=noise.weights,
        meat=unit**2 * (design.T * (w * squares)) @ design,
        bias=unit**2 * prior.T @ prior,
        posterior=np.eye(len(root.T)),
    )  # fmt: skip


def _check(data: ModelData) -> None:
    if not data.intercept:
        raise ValueError("Curves are centred, so a model with s() needs an intercept.")
    if data.absorbed:
        raise ValueError(
            "s() does not combine with absorbed factors; write them as ordinary terms."
        )
    columns = data.X.shape[1]
    linear = columns - sum(1 + len(block.roughness) for block in data.smooths)
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"A model with s() takes at most {MOST_COLUMNS:,} columns; this one has {columns:,}. "
            "Lower k, or use fewer terms or levels."
        )
    least = 2 * (1 + linear + len(data.smooths)) + 4
    if (rows := np.count_nonzero(data.frequencies)) < least and data.frequencies.sum() < least:
        raise ValueError(
            f"Beside s(), linear terms are not shrunk, so this model needs at least {least} rows; "
            f"there are {rows}."
        )


def fit_smooths(data: ModelData, shrink: bool = True, screen: bool = True) -> Fit:
    """Fit linear and smooth terms. Without `shrink`, no term is reduced to a line or to nothing."""
    _check(data)
    model, w = _Additive(data), data.frequencies
    if screen:
        model, errors = _start(model)
    else:
        model.weigh(np.ones(len(w)), w.sum(), passes=4)
        errors = model.errors()
    independent = data.groups is None and data.time is None
    for rounds in range(1, MOST_ROUNDS + 1):
        before = model.solve(model.variances)[0]
        noise = _Noise(data, model, errors, screen)
        # A curve that has followed shared errors hides them, so the first round assumes the worst.
        model.design_effects = _design_effects(model, noise, data, PERSISTENT * (rounds == 1))
        model.weigh(noise.weights, noise.count, passes=2)
        moved = model.D[:, :-1] @ (model.solve(model.variances)[0] - before)
        slack = SETTLED * np.maximum(np.abs(errors) / 3, max(noise.scale / model.unit, EXACT))
        settled = np.abs(moved) < slack
        if settled[w > 0].all() and (rounds > 2 or independent):
            break
        errors = model.errors(noise.precision)
    theta, root = model.solve(model.variances if shrink else model.generous)
    shares = np.einsum("ij,ij->i", model.gram[:-1, :-1] @ root, root)  # of each coefficient
    fit = model.as_fit(theta, noise.shift)
    fit.converged = bool(settled[noise.weights > 0].all())
    fit.n_iter, fit.rows, fit.scale, fit.edf = rounds, noise.rows, noise.scale, float(shares.sum())
    penalties = np.zeros(data.X.shape[1])
    penalties[model.curved] = model.unit**2 * model.penalties(noise.variance)
    fit.curves = Curves(np.add.reduceat(shares[model.free :], model.bounds[:-1]), penalties)
    fit.noise, fit.scores = noise.error_model(), partial(_scores, model, noise)
    fit.unshrunk = partial(_unshrunk, model, noise.shift) if shrink else None
    return fit


def _unshrunk(model: _Additive, shift: float) -> Fit:
    return model.as_fit(model.solve(model.generous)[0], shift)
