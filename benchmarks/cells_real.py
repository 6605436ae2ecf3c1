"""Bad cells in real data: held-out error on untouched sets, and with 4% of the cells moved."""

import io
import subprocess
import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import robustreg as rr
from benchmarks.adaptive_grid import geometric_mean
from benchmarks.harness import publish, verdict

SEED, SHARE, SHIFT = 2027, 0.04, 6.0
MODELS = {
    "AER::CASchools": "read ~ students + teachers + calworks + lunch + computer + expenditure"
    " + income + english",
    "AER::CPS1985": "log(wage) ~ education + experience + age + gender + union",
    "AER::Electricity1970": "log(cost) ~ output + labor + laborshare + capital"
    " + capitalshare + fuel",
    "AER::Guns": "log(violent) ~ prisoners + afam + cauc + male + population + income"
    " + density + law",
    "AER::HousePrices": "price ~ .",
    "AER::USMacroG": "consumption ~ gdp + invest + government + dpi + cpi + m1 + tbill + unemp",
    "carData::Highway1": "rate ~ .",
    "carData::Prestige": "prestige ~ education + income + women + type",
    "carData::Salaries": "salary ~ .",
    "carData::States": "SATM ~ pop + SATV + percent + dollars + pay",
    "faraway::cheddar": "taste ~ .",
    "faraway::diabetes": "weight ~ chol + stab.glu + hdl + age + gender + height + waist + hip",
    "faraway::divusa": "divorce ~ .",
    "faraway::fat": "brozek ~ . - siri - density - free",
    "faraway::meatspec": "fat ~ .",
    "faraway::ozone": "O3 ~ .",
    "faraway::prostate": "lpsa ~ .",
    "faraway::seatpos": "hipcenter ~ .",
    "faraway::teengamb": "gamble ~ .",
    "ISLR::Auto": "mpg ~ . - name",
    "ISLR::Carseats": "Sales ~ .",
    "ISLR::College": "Outstate ~ .",
    "ISLR::Credit": "Balance ~ . - ID",
    "ISLR::Hitters": "log(Salary) ~ .",
    "robustbase::toxicity": "toxicity ~ .",
}


def data_sets():
    """Each model's complete rows, read from R, with the response named y."""
    code = ""
    for name, formula in MODELS.items():
        package, data = name.split("::")
        code += (
            f"data({data}, package = '{package}'); d <- as.data.frame({data});"
            f"t <- terms({formula}, data = d); f <- model.frame(t, d);"
            "write.csv(cbind(y = f[[1]], f[attr(t, 'term.labels')]), row.names = FALSE);"
            "cat('#\\n');\n"
        )
    run = subprocess.run(["Rscript", "-"], input=code, capture_output=True, check=True, text=True)
    for name, text in zip(MODELS, run.stdout.split("#\n"), strict=False):
        yield name.split("::")[1], pd.read_csv(io.StringIO(text))


def spoilt(data, rng):
    """Cells of the numeric predictors with over two values, moved up or down by 6 SDs."""
    X = data.drop(columns="y").select_dtypes("number")
    X = X.loc[:, X.nunique() > 2]
    moves = (rng.random(X.shape) < SHARE) * rng.choice([-SHIFT, SHIFT], X.shape)
    return data.assign(**(X + moves * X.std().to_numpy()))


def held_out(data, seed, **options):
    """The mean absolute error over 5 folds, and the share of the folds that repaired cells."""
    errors, repaired = [], []
    for train, test in KFold(5, shuffle=True, random_state=seed).split(data):
        result = rr.fit("y ~ .", data.iloc[train], **options)
        new = data.iloc[test]
        for name in new.select_dtypes(exclude="number"):
            new = new[new[name].isin(data[name].iloc[train])]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            errors += list((new["y"] - result.predict(new)).abs())
        repaired.append(result.fit.cells is not None)
    return np.mean(errors), np.mean(repaired)


def against_clean(repeats=3):
    rows = []
    for k, (name, data) in enumerate(data_sets()):
        runs = []
        for seed in range(repeats):
            bad = spoilt(data, np.random.default_rng([SEED, k, seed]))
            fits = [(data, False), (data, True), (bad, False), (bad, True)]
            runs.append([held_out(rows, SEED + seed, cells=cells) for rows, cells in fits])
        (clean, _), (untouched, changed), (before, _), (after, _) = np.mean(runs, axis=0)
        row = {
            "data": f"{name} ({len(data)} x {data.shape[1] - 1})",
            "untouched": untouched / clean,
        }
        row |= {"its folds repaired": changed, "spoilt, row-wise": before / clean}
        rows.append(row | {"spoilt": after / clean})
    table = pd.DataFrame(rows)
    before, after = table["spoilt, row-wise"], table["spoilt"]
    figures = [
        (
            "spoilt, row-wise fit: geometric mean",
            geometric_mean(before),
            None,
        ),
        ("spoilt: geometric mean", geometric_mean(after), 1.08),
        ("spoilt: median", after.median(), None),
        ("untouched: mean", table["untouched"].mean(), 1.01),
        ("untouched: worst", table["untouched"].max(), 1.1),
    ]
    summary = [
        {"data": label, "MAE / the clean fit's": value, "target": target}
        | {"verdict": verdict(value <= target) if target else ""}
        for label, value, target in figures
    ]
    return pd.DataFrame(summary), table


if __name__ == "__main__":
    summary, table = against_clean()
    publish("cells-real", summary)
    publish("cells-real-sets", table)
