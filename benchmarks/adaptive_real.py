"""The adaptive estimator on real data: cross-validated error against RidgeCV and lmrob."""

import io
import subprocess

import numpy as np
import pandas as pd
import statsmodels.datasets
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import RepeatedKFold
from sklearn.preprocessing import StandardScaler

import r_bridge
import robustreg as rr
from benchmarks.adaptive_grid import geometric_mean, lmrob
from benchmarks.harness import publish, verdict
from robustreg.simulation.designs.noise import add_noise

# The response comes first. The shipped sets with planted or famous outliers are left out, because
# they would flatter any robust method.
SHIPPED = {"pollution": "MORT", "longley": "TOTEMP", "stackloss": "stack.loss", "cpus": "perf"}
FROM_STATSMODELS = ["ccard", "copper", "engel", "scotland", "statecrime"]
FROM_R = {
    "gasoline": "octane ~ NIR, pls::gasoline",
    "yarn": "density ~ NIR, pls::yarn",
    "Boston": "medv ~ ., MASS::Boston",
    "UScrime": "y ~ ., MASS::UScrime",
    "cement": "y ~ ., MASS::cement",
    "birthwt": "bwt ~ . - low, transform(MASS::birthwt, race = factor(race))",
    "crabs": "BD ~ . - index, MASS::crabs",
    "mtcars": "mpg ~ ., mtcars",
    "swiss": "Fertility ~ ., swiss",
    "attitude": "rating ~ ., attitude",
    "trees": "Volume ~ ., trees",
    "savings": "sr ~ ., LifeCycleSavings",
    "airquality": "Ozone ~ ., airquality",
    "judges": "RTEN ~ ., USJudgeRatings",
    "rock": "perm ~ ., rock",
    "ChickWeight": "weight ~ Time * Diet, ChickWeight",
    "cats": "Hwt ~ ., MASS::cats",
    "Rubber": "loss ~ ., MASS::Rubber",
    "road": "deaths ~ ., MASS::road",
    "petrol": "Y ~ . - No, MASS::petrol",
    "Pima": "glu ~ ., MASS::Pima.tr",
    "states": "Murder ~ ., as.data.frame(state.x77)",
    "arrests": "Murder ~ ., USArrests",
    "freeny": "y ~ ., freeny",
}
# The estimator's rules were developed with the sets above in view, but not with these.
UNSEEN = {
    "fat": "brozek ~ . - siri - density - free, faraway::fat",
    "prostate": "lpsa ~ ., faraway::prostate",
    "sat": "total ~ expend + ratio + salary + takers, faraway::sat",
    "seatpos": "hipcenter ~ ., faraway::seatpos",
    "cheddar": "taste ~ ., faraway::cheddar",
    "gala": "Species ~ . - Endemics, faraway::gala",
    "chredlin": "involact ~ ., faraway::chredlin",
    "ozone": "O3 ~ ., faraway::ozone",
    "uswages": "log(wage) ~ educ + exper + race + smsa + pt, faraway::uswages",
    "divusa": "divorce ~ ., faraway::divusa",
    "Highway": "rate ~ ., carData::Highway1",
    "Anscombe": "education ~ ., carData::Anscombe",
    "Ericksen": "undercount ~ ., carData::Ericksen",
    "Duncan": "prestige ~ ., carData::Duncan",
    "Carseats": "Sales ~ ., ISLR::Carseats",
    "UScereal": "calories ~ . - mfr - vitamins, MASS::UScereal",
}


def from_r(model):
    """The response and design matrix of a formula and data set in R."""
    code = (
        f"f <- model.frame({model}); X <- model.matrix(terms(f), f)[, -1];"
        "write.csv(cbind(model.response(f), X), row.names = FALSE)"
    )
    text = subprocess.run(["Rscript", "-e", code], capture_output=True, check=True).stdout
    table = pd.read_csv(io.BytesIO(text)).to_numpy(float)
    return table[:, 1:], table[:, 0]


def data_sets():
    for name, response in SHIPPED.items():
        frame = getattr(rr.datasets, name)()
        yield name, frame.drop(columns=response).to_numpy(float), frame[response].to_numpy(float)
    yield "diabetes", *load_diabetes(return_X_y=True)
    for name in FROM_STATSMODELS:
        data = getattr(statsmodels.datasets, name).load_pandas()
        yield name, data.exog.to_numpy(float), data.endog.to_numpy(float).ravel()
    for name, model in FROM_R.items():
        yield name, *from_r(model)


def ridge(X, y, new):
    scaler = StandardScaler().fit(X)
    model = RidgeCV(np.logspace(-4, 4, 33)).fit(scaler.transform(X), y)
    return model.predict(scaler.transform(new))


def adaptive(X, y, new):
    return rr.AdaptiveRegressor().fit(X, y).predict(new)


def mm(X, y, new):
    try:
        fit = lmrob(X, y)
    except r_bridge.RError:
        return np.full(len(new), np.nan)
    return new @ fit.coef + fit.intercept


def mae(method, X, y, shift=0.0, seed=2027, repeats=3):
    """Error on clean test rows, after 15% of the training responses rise by `shift` SDs of y."""
    rng, errors = np.random.default_rng(seed), []
    for train, test in RepeatedKFold(n_splits=10, n_repeats=repeats, random_state=seed).split(X):
        response = add_noise(y[train], 0.15, "outliers", shift, rng)
        errors.append(y[test] - method(X[train], response, X[test]))
    return np.abs(np.concatenate(errors)).mean()


def against_ridge(sets):
    rows = []
    for name, X, y in sets:
        n, p = X.shape
        errors = {
            "clean": mae(adaptive, X, y),
            "15% + 10 SD": mae(adaptive, X, y, 10),
            "15% + 3 SD": mae(adaptive, X, y, 3),
            "lmrob, clean": mae(mm, X, y) if n > 2 * p else np.nan,
            "lmrob, 3 SD": mae(mm, X, y, 3) if n > 2 * p else np.nan,
        }
        peer = mae(ridge, X, y)
        rows.append({"data": f"{name} ({n} x {p})"} | {k: v / peer for k, v in errors.items()})
    return pd.DataFrame(rows).set_index("data")


def targets(tables):
    rows = []
    for sets, table in tables.items():
        for key, target in {"clean": 1.02, "15% + 10 SD": 1.10, "15% + 3 SD": 1.10}.items():
            ratio, peer = geometric_mean(table[key]), f"lmrob, {key.removeprefix('15% + ')}"
            row = {"sets": f"{len(table)} {sets}", "training responses": key, "MAE ratio": ratio}
            row["lmrob's"] = geometric_mean(table[peer].dropna()) if peer in table else np.nan
            rows.append(row | {"target": f"<= {target:.2f}", "verdict": verdict(ratio <= target)})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    unseen = ((name, *from_r(model)) for name, model in UNSEEN.items())
    tables = {"unseen": against_ridge(unseen), "in view": against_ridge(data_sets())}
    publish("adaptive-real", targets(tables))
    publish("adaptive-real-sets", pd.concat(tables.values()).reset_index())
