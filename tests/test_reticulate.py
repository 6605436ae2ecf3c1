"""The manual's recipe for R users, run in R."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "coming-from-r.md"
CHECKS = """
stopifnot(fit$nobs == 116, length(ahead) == 3, !anyNA(ahead), is.numeric(fit$params))

d$Month[1] <- NA
d$hot <- replace(d$Temp > 80, 2, NA)
d$half <- replace(ifelse(d$Day > 15, "late", "early"), 3, NA)
d$date <- replace(as.Date("1973-05-01") + seq_len(nrow(d)), 4, NA)
text <- "Ozone ~ Solar.R + Month + Wind:I(hot * 2) + half + date"
ours <- rr$fit(text, for_python(d), "ols")
theirs <- lm(text, d)
same <- function(a, b) stopifnot(all.equal(as.vector(a), as.vector(b)))
same(ours$params, coef(theirs))
same(ours$predict(for_python(d)), predict(theirs, d))
same(rr$fit("Ozone ~ Solar.R", airquality, "ols")$params, coef(lm(Ozone ~ Solar.R, d)))
"""


@pytest.mark.r
def test_the_recipe_keeps_factors_and_missing_values(tmp_path):
    recipe = re.search(r"```r\n(library\(reticulate\).*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    (tmp_path / "recipe.R").write_text(recipe[1] + CHECKS)
    env = os.environ | {"RETICULATE_PYTHON": sys.executable}
    run = subprocess.run(
        ["Rscript", tmp_path / "recipe.R"], env=env, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert "Month: Jun" in run.stdout
