"""Random formulas, fitted by least squares here and by R's `lm`.

For a longer run than the suite's: python -m tests.data.generated FIRST_SEED LAST_SEED
"""

import json
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import robustreg as rr

PER_SEED = 100
ROWS, NEW = 240, 12
# R learns these again from new rows, and we keep them. So they are predicted on rows of the fit.
RELEARNT = ("cut(x, 4", "cut(z, 3", "mean(", "median(", "sd(", "quantile(", "I(scale")

LM = """
library(splines)
read <- function(name) read.csv(name, stringsAsFactors = TRUE, na.strings = "")
data <- read("data.csv"); new <- read("new.csv")
for (formula in readLines("formulas.txt")) {
  numbers <- tryCatch(suppressWarnings({
    model <- as.formula(formula)
    if (anyNA(data)) {  # lm would also drop the rows with a gap in a variable that was subtracted
      parts <- terms(model, data = data)
      offsets <- as.character(attr(parts, "variables"))[1 + attr(parts, "offset")]
      model <- reformulate(c(attr(parts, "intercept"), labels(parts), offsets), model[[2]])
    }
    fit <- lm(model, data, na.action = na.exclude)
    ahead <- tryCatch({
      rows <- model.frame(delete.response(terms(fit)), new, na.action = na.pass)
      gaps <- rowSums(is.na(rows)) > 0  # predict overlooks a gap in an aliased column
      replace(predict(fit, new, rankdeficient = "NA"), gaps, NA)
    }, error = function(e) NULL)
    X <- model.matrix(fit)
    s <- svd(scale(X, FALSE, pmax(sqrt(colSums(X^2)), 1e-300)))$d
    c(s[1] / min(s[s > 1e-13 * s[1]]), fitted(fit), ahead)
  }), error = function(e) NULL)
  texts <- ifelse(is.finite(numbers), sprintf("%.17g", numbers), "NaN")
  cat("[", paste(texts, collapse = ","), "]\\n")
}
"""

NUMBERS = """x; z; k; t; x; z; log(x); sqrt(x); log(x, 2); exp(z); abs(z); I(x^2); I(-z^2); I(2^-x)
I(2*k%%2); I(x%%2*3); I(-k%%3); I(7*k%/%2); I(k^2%%3); I(x/z%%5); I(1 - x/2*z); I(x - mean(x))
I(x/sd(x, na.rm=TRUE)); pmin(x, 3); pmax(z, 0); round(x); round(z, 1); floor(x); trunc(2*z)
ifelse(z > 0, x, 0); ifelse(b == 'u', z, -z); ifelse(is.na(t), 0, t); ifelse(f, 1, t); I(x*f)
I(x*(a == 'p')); I(z + k %in% 1:2); I(2 * !f); as.numeric(z > 0); scale(x); scale(t, scale=FALSE)
scale(x, center=FALSE); scale(z, 1, 2); I(scale(z)^2); cut(x, 4, labels=FALSE); I(2L*x + pi)"""
BASES = """poly({v}, 2); poly({v}, degree=3); poly({v}); poly({v}, 2, raw=TRUE); ns({v}, 1); ns({v})
ns({v}, 2); ns({v}, 3); ns({v}, df=4); ns({v}, knots=2); ns({v}, knots=c(2.5, 1.5))
ns({v}, 3, intercept=TRUE); ns({v}, 3, Boundary.knots=c(1.2, 3)); bs({v}); bs({v}, 4); bs({v}, df=6)
bs({v}, knots=2); bs({v}, degree=1, knots=c(1.5, 2.5)); bs({v}, df=4, degree=2)
bs({v}, 5, intercept=TRUE); bs({v}, 4, Boundary.knots=c(0, 6)); bs({v}, knots=median({v}))
ns({v}, knots=quantile({v}, c(0.6, 0.8), na.rm=TRUE)); ns(log({v} + 1), 2); bs({v}, 2)"""
FACTORS = """a; b; f; a; b; f; factor(k); as.factor(k %% 2); C(a, contr.poly(3)); C(a, contr.sum)
C(a, helmert); C(b, sum); C(a, contr.treatment(3, base=2)); C(factor(k), contr.poly(4))
C(a, contr.SAS); C(b, 'contr.helmert'); relevel(a, 'q'); relevel(factor(k), ref='2'); I(z > 0)
factor(b, levels=c('v', 'u')); factor(k, c(3, 2, 1, 0)); I(x > 2 & z < 0.5); I(t > 2 | f); I(!f)
I(!k %in% c(0, 3)); I(a %in% c('p', 'r')); I(a != 'q'); I('u' == b); I(k %% 2 == 0); is.na(t)
cut(x, 4); cut(z, 3, right=FALSE); cut(z, c(-Inf, 0, 1, Inf))
cut(k, c(0, 1, 3), include.lowest=TRUE)
cut(x, breaks=c(0, 3, 9), labels=c('lo', 'hi')); ifelse(z > 0, 'up', 'down')
ifelse(f, z > 0, x > 3)
cut(z, quantile(z), include.lowest=TRUE); factor(round(x / 2))"""


def pick(rng, choices):
    return str(rng.choice(choices.replace("\n", "; ").split("; ")))


def variable(rng):
    kind = rng.random()
    if kind < 0.2:
        return pick(rng, BASES).format(v=rng.choice(["x", "t"]))
    return pick(rng, NUMBERS if kind < 0.55 else FACTORS)


def terms(rng, pool, depth):
    """Brackets are often left out, so that the precedence of the signs matters."""
    if not depth or rng.random() < 0.2:
        return str(rng.choice(pool))
    sign = pick(rng, " + ;  + ;  + ; :; :;  * ;  / ;  %in% ;  - ")
    text = terms(rng, pool, depth - 1) + sign + terms(rng, pool, depth - 1)
    return pick(rng, "{}; {}; {}; ({}); ({})" + "; ({})^2" * (sign == " + ")).format(text)


def formula(rng):
    pool = [variable(rng) for _ in range(rng.integers(3, 7))]
    response = pick(rng, "y; y; y; y; log(y + 20); I(y - z); scale(y); y / 2")
    before = pick(rng, "; ; ; ; 0 + ; 0 + ; -1 + ; 1 + ; offset(z) + ")
    after = pick(
        rng, "; ; ; ; ; ;  - 1;  + 0;  + 1;  - 0;  + offset(log(x));  + .;  + offset(k / 2)"
    )
    return f"{response} ~ {before}{terms(rng, pool, rng.integers(1, 4))}{after}"


def sample(rng, gaps):
    """`t` has many ties at its minimum. New rows may lie beyond the range of the others."""
    n = ROWS + NEW
    data = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, n) + np.r_[np.zeros(n - 2), -0.9, 2],
            "z": rng.normal(size=n),
            "t": rng.uniform(1, 4, n) * (rng.random(n) > rng.uniform(0.2, 0.45)),
            "k": rng.integers(0, 4, n),
            "a": rng.choice(list("pqr"), n),
            "b": rng.choice(list("uv"), n),
            "f": rng.random(n) < 0.5,
        }
    )
    data["y"] = data.x + data.z + rng.normal(size=n)
    for name in gaps:
        data[name] = data[name].mask(rng.random(n) < 0.04)
    return data[:ROWS], data[ROWS:]


def by_lm(formulas, data, new):
    """For each, the condition number (exact aliases aside), fitted values and predictions."""
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in (("data.csv", data), ("new.csv", new)):
            rows.assign(f=np.where(rows.f, "TRUE", "FALSE")).to_csv(Path(folder, name), index=False)
        Path(folder, "formulas.txt").write_text("\n".join(formulas) + "\n")
        Path(folder, "lm.R").write_text(LM)
        printed = subprocess.check_output(["Rscript", "lm.R"], cwd=folder, text=True)
    return [np.array(json.loads(line)) for line in printed.splitlines()]


def verdict(text, data, new, expected):
    """Either "same", "not comparable", or "refused" or "differs" with the reason."""
    try:
        result = rr.fit(text, data, "ols")
    except ValueError as error:
        return f"refused: {error}" if len(expected) else "not comparable"
    # lm drops a column that is aliased to within 1e-7, where we still fit it.
    if not len(expected) or not expected[0] < 1e6:
        return "not comparable"

    def same(ours, theirs):
        return np.allclose(ours, theirs, rtol=1e-6, atol=1e-6, equal_nan=True)

    fitted, ahead = expected[1 : ROWS + 1], expected[ROWS + 1 :]
    if not same(result.fitted.reindex(data.index), fitted):
        return "differs: fitted values"
    if any(word in text for word in RELEARNT) or not len(ahead):
        new, ahead = data[:NEW], fitted[:NEW]
    known = ~np.isnan(ahead)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of rows that are left without a prediction
        predicted = np.asarray(result.predict(new))
    return "same" if same(predicted[known], ahead[known]) else "differs: predictions"


def verdicts(seed):
    """Odd seeds have missing values."""
    rng = np.random.default_rng(seed)
    data, new = sample(rng, ["y", "t", "a"] * (seed % 2))
    formulas = [formula(rng) for _ in range(PER_SEED)]
    answers = zip(formulas, by_lm(formulas, data, new), strict=True)
    return [(text, verdict(text, data, new, expected)) for text, expected in answers]


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        for text, outcome in verdicts(seed):
            counts[outcome.split(":")[0]] += 1
            if ":" in outcome:
                print(seed, outcome.replace(repr(text[:200]), ""), "<=", text, flush=True)
    print(dict(counts))
