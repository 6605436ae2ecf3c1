"""The default fit beside lm and lmrob: textbook outliers, and skewed responses with factors."""

import io
import subprocess

import numpy as np
import pandas as pd

import robustreg as rr
from benchmarks.harness import publish, verdict

CLASSICS = {
    "robustbase::aircraft": "Y ~ .",
    "robustbase::airmay": "Y ~ .",
    "robustbase::alcohol": "logSolubility ~ .",
    "robustbase::Animals2": "log(brain) ~ log(body)",
    "robustbase::cloud": "CloudPoint ~ .",
    "robustbase::coleman": "Y ~ .",
    "robustbase::delivery": "delTime ~ .",
    "robustbase::education": "Y ~ X1 + X2 + X3",
    "robustbase::exAM": "y ~ x",
    "robustbase::hbk": "Y ~ .",
    "robustbase::heart": "clength ~ .",
    "robustbase::kootenay": "Newgate ~ .",
    "robustbase::lactic": "Y ~ X",
    "robustbase::milk": "X1 ~ .",
    "robustbase::NOxEmissions": "LNOx ~ LNOxEm + sqrtWS",
    "robustbase::pension": "Reserves ~ .",
    "robustbase::phosphor": "plant ~ .",
    "robustbase::pilot": "Y ~ X",
    "robustbase::pulpfiber": "Y1 ~ X1 + X2 + X3 + X4",
    "robustbase::salinity": "Y ~ .",
    "robustbase::SiegelsEx": "y ~ x",
    "robustbase::starsCYG": "log.light ~ .",
    "robustbase::telef": "Calls ~ .",
    "robustbase::toxicity": "toxicity ~ .",
    "robustbase::wagnerGrowth": "y ~ PA + GPA + HS + GHS",
    "robustbase::wood": "y ~ .",
    "MASS::Animals": "log(brain) ~ log(body)",
    "MASS::cats": "Hwt ~ .",
    "MASS::forbes": "bp ~ pres",
    "MASS::hills": "time ~ .",
    "MASS::mammals": "log(brain) ~ log(body)",
    "MASS::phones": "calls ~ year",
    "MASS::whiteside": "Gas ~ Insul * Temp",
    "datasets::stackloss": "stack.loss ~ .",
}
SKEWED = {
    "AER::CPS1985": "wage ~ education + experience + gender + occupation + union",
    "AER::CreditCard": "expenditure ~ income + age + owner + selfemp",
    "AER::Fatalities": "I(fatal / pop * 1e4) ~ beertax + state + year",
    "AER::Grunfeld": "invest ~ value + capital + firm",
    "AER::HousePrices": "price ~ .",
    "AER::Journals": "subs ~ price + pages + society + citations",
    "AER::TeachingRatings": "eval ~ beauty + gender + minority + native + tenure + division",
    "carData::Leinhardt": "infant ~ log(income) + region + oil",
    "carData::Ornstein": "interlocks ~ log(assets) + sector + nation",
    "carData::Prestige": "income ~ education + women + type",
    "carData::Salaries": "salary ~ rank + discipline + yrs.service + sex",
    "carData::SLID": "wages ~ .",
    "carData::UN": "infantMortality ~ log(ppgdp) + group + pctUrban",
    "datasets::ChickWeight": "weight ~ Time * Diet",
    "datasets::InsectSprays": "count ~ spray",
    "datasets::warpbreaks": "breaks ~ wool * tension",
    "faraway::teengamb": "gamble ~ .",
    "ISLR::Auto": "mpg ~ weight + year + factor(origin) + horsepower",
    "ISLR::College": "Apps ~ Private + Top10perc + F.Undergrad + Outstate",
    "ISLR::Credit": "Balance ~ Income + Limit + Age + Student + Ethnicity",
    "ISLR::Hitters": "Salary ~ Years + Hits + Walks + League + Division + PutOuts",
    "ISLR::Wage": "wage ~ splines::ns(age, 5) + year + education + jobclass",
    "MASS::Cars93": "Price ~ Horsepower + Type + Origin",
    "MASS::quine": "Days ~ .",
}
# One table: the rows, then lm's and lmrob's slopes as two more. lmrob rejects below 0.1 / n.
SCRIPT = """
data({name}, package = "{package}")
f <- model.frame({formula}, {name}, drop.unused.levels = TRUE)
X <- model.matrix(terms(f), f)[, -1, drop = FALSE]; y <- model.response(f)
fit <- function(...) {{ set.seed(1); suppressWarnings(robustbase::lmrob(y ~ X, ...)) }}
first <- tryCatch(fit(k.max = 2000, max.it = 500), error = function(e) fit(setting = "KS2014"))
second <- if ({both}) fit(setting = "KS2014") else first
rejected <- pmax(first$rweights, second$rweights) < 0.1 / length(y)
slopes <- rbind(coef(lm(y ~ X)), coef(first))
write.csv(rbind(unname(cbind(rejected, y, X)), cbind(0, slopes)), row.names = FALSE)
"""


def from_r(source, formula, both_settings):
    """The default fit, the rows that lmrob rejects, and the slopes of lm and lmrob.

    The columns of R's model matrix are not variables, so no cells are repaired.
    """
    package, name = source.split("::")
    both = str(both_settings).upper()
    code = SCRIPT.format(package=package, name=name, formula=formula, both=both)
    text = subprocess.run(["Rscript", "-"], input=code.encode(), capture_output=True, check=True)
    table = pd.read_csv(io.BytesIO(text.stdout)).to_numpy(float)
    data = pd.DataFrame(table[:-2, 2:]).add_prefix("x").assign(y=table[:-2, 1])
    return rr.fit("y ~ .", data), table[:-2, 0] > 0, table[-2:, 2:]


def classics():
    rows = []
    for source, formula in CLASSICS.items():
        result, rejected, _ = from_r(source, formula, True)
        row = {"data": source.split("::")[1], "lmrob rejects": rejected.sum()}
        row |= {"of those, flagged": (rejected & result.flags).sum()}
        rows.append(row | {"others flagged": (~rejected & result.flags).sum()})
    table = pd.DataFrame(rows)
    missed = table["lmrob rejects"] > table["of those, flagged"]
    rest = {"data": f"{(~missed).sum()} sets", **table[~missed].sum(numeric_only=True)}
    table = pd.concat([table[missed], pd.DataFrame([rest])])
    return table.assign(verdict=(table["lmrob rejects"] == table["of those, flagged"]).map(verdict))


def skewed():
    rows = []
    for source, formula in SKEWED.items():
        result, _, slopes = from_r(source, formula, False)
        table = result.table().iloc[1:]
        outside = np.maximum(table.unshrunk - slopes.max(0), slopes.min(0) - table.unshrunk)
        worst = max((outside / table.se).max(), 0.0)
        rows.append({"data": source.split("::")[1], "SEs outside": worst})
    table = pd.DataFrame(rows).sort_values("SEs outside", ascending=False)
    rest = {"data": f"the other {len(table) - 4}, at most", "SEs outside": table.iloc[4, 1]}
    table = pd.concat([table[:4], pd.DataFrame([rest])])
    return table.assign(verdict=(table["SEs outside"] <= 2).map(verdict))


if __name__ == "__main__":
    publish("adaptive-classics", classics())
    publish("adaptive-skewed", skewed())
