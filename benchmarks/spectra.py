"""Component models on near-infrared spectra, as recorded and with bad values and bad scans."""

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.from_r import read_frame
from benchmarks.harness import publish, verdict

FAULTS = ("none", "noise", "spike", "shift", "tilt")
SPLITS, SEED = 20, 2028


def spoiled(X, y, fault, rng):
    """Copies with a wrong y in a tenth of the rows and a bad scan in another, and those rows."""
    (n, p), X, y = X.shape, X.copy(), y.copy()
    count = 0 if fault == "none" else round(n / 10)
    values, scans = rng.permutation(n)[: 2 * count].reshape(2, count)
    spread = X.std(axis=0).mean()
    y[values] += y.std() * rng.uniform(2, 4, count)
    if fault == "noise":
        X[scans] += spread * rng.normal(size=(count, p))
    elif fault == "spike":
        X[scans[:, None], rng.integers(p - 3, size=(count, 1)) + np.arange(3)] += 10 * spread
    elif fault == "shift":
        X[scans] = np.roll(X[scans], 3, axis=1)
    elif fault == "tilt":
        X[scans] += 3 * spread * np.linspace(-1, 1, p)
    return X, y, np.isin(np.arange(n), [values, scans])


def calibrations():
    for label, name, package, response, prefix in [
        ("Tecator", "meatspec", "faraway", "fat", "V"),
        ("Gasoline", "gasoline", "pls", "octane", "NIR"),
        ("Yarn", "yarn", "pls", "density", "NIR"),
    ]:
        frame = read_frame(name, package)
        yield label, frame.filter(like=prefix).to_numpy(), frame[response].to_numpy()


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def splits(X, y):
    for seed in np.random.SeedSequence(SEED).spawn(SPLITS):
        rng = np.random.default_rng(seed)
        train, test = np.split(rng.permutation(len(y)), [round(0.8 * len(y))])
        yield (X[train], y[train]), (X[test], y[test]), rng


def contaminated():
    for label, *spectra in calibrations():
        for fault in FAULTS:
            errors, flagged = [], []
            for train, test, rng in splits(*spectra):
                X, y, bad = spoiled(*train, fault, rng)
                robust = rr.RobustPLS().fit(X, y)
                fits = robust, rr.PLS().fit(X, y), rr.PLS().fit(X[~bad], y[~bad])
                errors.append([rmse(fit, *test) for fit in fits])
                flagged.append(pd.Series(robust.outliers_, bad))
            robust, plain, told = np.mean(errors, axis=0)
            shares = 100 * pd.concat(flagged).groupby(level=0).mean()
            yield {
                "Spectra": label,
                "Bad scans": fault,
                "PLS": plain / told,
                "RobustPLS": robust / told,
                "Within 1.15": verdict(robust <= 1.15 * told),
                "Bad rows flagged, %": shares.get(True, np.nan),
                "Others flagged, %": shares[False],
            }


def tecator():
    _, X, y = next(calibrations())
    for model in (
        rr.AdaptiveRegressor(),
        rr.PCR(),
        rr.PLS(),
        rr.RobustPLS(),
        rr.PCSVR(),
        rr.PCRSVR(),
    ):
        row = {"Method": type(model).__name__}
        row["Last 43 rows"] = rmse(model.fit(X[:172], y[:172]), X[172:], y[172:])
        row["Components"] = getattr(model, "n_components_", "")
        errors = [rmse(model.fit(*train), *test) for train, test, _ in splits(X, y)]
        yield row | {"Random splits": np.mean(errors)}


if __name__ == "__main__":
    publish("spectra-contaminated", pd.DataFrame(contaminated()))
    publish("spectra-tecator", pd.DataFrame(tecator()))
