"""The commands and their options."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import robustreg as rr
from robustreg.cli.output import FORMATS, check_outputs, deliver

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

STUDIES = {"tahir-ilyas": "tahir_ilyas", "gupta-gupta": "gupta_gupta"}
_OWN_LAYOUT = {"sheet": None, "skip": None, "label_rows": 0, "index": None}  # of a --predict file
DESIGNS = (
    "collinear", "cellwise", "missing", "clustered", "weighted", "serial", "functions", "intervals",
)  # fmt: skip


def _option(help: str, metavar: str | None, *names: str, **rules: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, **rules)


File = Annotated[
    Path,
    typer.Argument(
        help="Text, a workbook, or a file of Stata, SPSS, SAS, R or Parquet.", metavar="FILE"
    ),
]
Formula = Annotated[str, typer.Argument(help="Such as 'y ~ x + g' or 'y ~ .'.", metavar="FORMULA")]
Methods = Annotated[
    list[str] | None, _option("Methods, with commas between.", "NAMES", "--methods", "-m")
]
Weights = Annotated[
    str | None, _option("Relative weights: precisions or sampling weights.", "COLUMN")
]
Frequencies = Annotated[str | None, _option("Counts: 2 repeats a row.", "COLUMN")]
Groups = Annotated[str | None, _option("Clusters, whose rows may be correlated.", "COLUMN")]
Time = Annotated[str | None, _option("The order of a series, for HAC errors.", "COLUMN")]
Vcov = Annotated[str | None, _option("classical, HC0 to HC3, CR1, CR2 or HAC.", "KIND")]
Impute = Annotated[bool, _option("Keep rows with gaps in their predictors.", None, "--impute")]
Seed = Annotated[int, _option("Seed of the random draws; 0 by default.", "N", min=0)]
Jobs = Annotated[int | None, _option("Workers; -1 uses every core.", "N", "--jobs", "-j")]
Json = Annotated[bool, _option("Print JSON instead of tables.", None, "--json")]
Outputs = Annotated[
    list[Path] | None,
    _option(f"Also write a file: {', '.join(FORMATS)}. Repeatable.", "FILE", "--output", "-o"),
]
Sheet = Annotated[
    str | None, _option("A sheet, or an .RData file's data frame; by default the first.", "NAME")
]
Skip = Annotated[int | None, _option("Rows above the header; detected by default.", "N", min=0)]
Separator = Annotated[
    str | None, _option("A character, 'tab' or 'whitespace'; detected by default.", "CHAR")
]
Encoding = Annotated[str, _option("Such as cp1252 or utf-16; UTF-8 by default.", "NAME")]
Missing = Annotated[
    list[str] | None, _option("A code for missing values, in place of NA. Repeatable.", "TEXT")
]
Header = Annotated[
    bool, _option("Without one, the columns are V1, V2, ...", None, "--header/--no-header")
]
LabelRows = Annotated[int, _option("Rows of labels or units under the header.", "N", min=0)]
Fill = Annotated[bool, _option("Take the last cells of short rows as missing.", None, "--fill")]
Index = Annotated[str | None, _option("Labels of the rows; by default 1, 2, ...", "COLUMN")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"robustreg {rr.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, _option("Show the version.", None, "--version", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Regression for collinear, contaminated and interval-valued data."""


def _value(text: str) -> Any:
    """A number, true, false, none, a word, or a list of those with commas between."""
    if "," in text:
        return [_value(part) for part in text.strip("[]").split(",") if part.strip()]
    word = text.strip()
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return {"true": True, "false": False, "none": None}.get(word.lower(), word)


def _settings(pairs: list[str] | None) -> dict[str, Any]:
    settings = {}
    for name, sign, text in (pair.partition("=") for pair in pairs or []):
        if not sign:
            raise ValueError(f"--set takes NAME=VALUE; got {name!r}.")
        settings[name.strip()] = _value(text)
    return settings


def _names(lists: list[str] | None) -> list[str] | None:
    return [name for names in lists for name in names.replace(",", " ").split()] if lists else None


def _sampling(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: options[name] for name in ("weights", "frequencies", "groups", "time", "vcov")}
    return given | {"missing": "impute" if options["impute"] else "drop"}


def _read(path: Path, options: dict[str, Any], **changes: Any) -> "pd.DataFrame":
    """Read a file under a command's options."""
    from robustreg.reading import read_table
    from robustreg.report.progress import elapsed

    if "~" in path.name[1:] and "~" not in options["formula"]:
        raise ValueError("The file comes first, and then the formula.")
    names = ("sheet", "skip", "header", "label_rows", "fill", "encoding", "index")
    given = {name: options[name] for name in names} | changes
    separator = "\t" if options["separator"] in ("tab", r"\t") else options["separator"]
    with elapsed("Reading"):
        return read_table(path, separator=separator, missing=options["missing"] or ["NA"], **given)


@app.command()
def fit(
    context: typer.Context,
    file: File,
    formula: Formula,
    method: Annotated[
        str | None,
        _option("adaptive (the default), ols, pfcrsvr, svr, ...", "NAME", "--method", "-m"),
    ] = None,
    settings: Annotated[
        list[str] | None,
        _option("A parameter of the method, as in kernel=rbf. Repeatable.", "NAME=VALUE", "--set"),
    ] = None,
    weights: Weights = None,
    frequencies: Frequencies = None,
    groups: Groups = None,
    time: Time = None,
    vcov: Vcov = None,
    impute: Impute = False,
    no_repair: Annotated[
        bool, _option("Take every cell as recorded.", None, "--no-repair")
    ] = False,
    level: Annotated[float, _option("Coverage of the intervals; 0.95 by default.", "P")] = 0.95,
    anova: Annotated[bool, _option("Test each term.", None, "--anova")] = False,
    test: Annotated[list[str] | None, _option("Test, say, 'a = b'. Repeatable.", "TEXT")] = None,
    bootstrap: Annotated[int | None, _option("Draws of the bootstrap.", "N", min=2)] = None,
    predict: Annotated[Path | None, _option("New rows to predict.", "FILE")] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: Json = False,
    output: Outputs = None,
    index: Index = None,
    sheet: Sheet = None,
    skip: Skip = None,
    header: Header = True,
    label_rows: LabelRows = 0,
    fill: Fill = False,
    separator: Separator = None,
    encoding: Encoding = "utf-8-sig",
    missing: Missing = None,
) -> None:
    """Fit one method. In the formula, x may stand for the interval from x_lo to x_hi."""
    check_outputs(output or [], file, predict)
    from robustreg.cli import reports

    data = _read(file, context.params)
    new = _read(predict, context.params, **_OWN_LAYOUT) if predict else None
    if new is not None and index in new.columns:
        new = new.set_index(index)
    chosen = _sampling(context.params) | ({"cells": False} if no_repair else {})
    result = rr.fit(formula, data, method, **chosen | _settings(settings))
    report = reports.of_fit(result, level, anova, test)
    if bootstrap:
        draws = result.bootstrap(bootstrap, random_state=seed, n_jobs=jobs)
        report.add("bootstrap", draws.summary(level), draws.to_dict(level))
    if new is not None:
        reports.add_predictions(report, result, new, level)
    deliver(reports.noting(report, data, new), as_json, output or [])


@app.command()
def compare(
    context: typer.Context,
    file: File,
    formula: Formula,
    methods: Methods = None,
    weights: Weights = None,
    frequencies: Frequencies = None,
    groups: Groups = None,
    time: Time = None,
    vcov: Vcov = None,
    impute: Impute = False,
    cv: Annotated[int | None, _option("Folds; by default 10, or 5 on large data.", "N")] = None,
    draws: Annotated[int | None, _option("Bootstrap draws; 50 by default.", "N")] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: Json = False,
    output: Outputs = None,
    index: Index = None,
    sheet: Sheet = None,
    skip: Skip = None,
    header: Header = True,
    label_rows: LabelRows = 0,
    fill: Fill = False,
    separator: Separator = None,
    encoding: Encoding = "utf-8-sig",
    missing: Missing = None,
) -> None:
    """Compare methods by held-out error and stability."""
    check_outputs(output or [], file)
    from robustreg.cli import reports

    data = _read(file, context.params)
    effort = {"cv": cv, "n_draws": draws, "random_state": seed, "n_jobs": jobs}
    found = rr.compare(formula, data, _names(methods), **_sampling(context.params), **effort)
    deliver(reports.noting(reports.of_comparison(found), data), as_json, output or [])


@app.command()
def diagnose(
    context: typer.Context,
    file: File,
    formula: Formula,
    as_json: Json = False,
    output: Outputs = None,
    index: Index = None,
    sheet: Sheet = None,
    skip: Skip = None,
    header: Header = True,
    label_rows: LabelRows = 0,
    fill: Fill = False,
    separator: Separator = None,
    encoding: Encoding = "utf-8-sig",
    missing: Missing = None,
) -> None:
    """Measure collinearity and the influence of rows."""
    check_outputs(output or [], file)
    from robustreg.cli import reports

    data = _read(file, context.params)
    report = reports.of_diagnosis(rr.diagnose(formula, data))
    deliver(reports.noting(report, data), as_json, output or [])


@app.command()
def simulate(
    name: Annotated[
        str,
        typer.Argument(
            help=f"A study ({', '.join(STUDIES)}) or a design ({', '.join(DESIGNS)}).",
            metavar="NAME",
        ),
    ],
    methods: Methods = None,
    settings: Annotated[
        list[str] | None,
        _option("Levels of a factor, as in n=50,100. Repeatable.", "NAME=VALUES", "--set"),
    ] = None,
    replications: Annotated[
        int | None, _option("100 by default; 1 for gupta-gupta.", "N", "--replications", "-r")
    ] = None,
    measure: Annotated[str | None, _option("What to show; mse or rmse by default.", "NAME")] = None,
    checkpoint: Annotated[Path | None, _option("Keep the work here, and resume.", "FOLDER")] = None,
    redo: Annotated[
        list[str] | None, _option("Methods to compute afresh in the checkpoint.", "NAMES")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: Json = False,
    output: Outputs = None,
) -> None:
    """Run a Monte Carlo study."""
    check_outputs(output or [])
    from robustreg.cli import reports

    name, factors = name.lower().replace("_", "-"), _settings(settings)
    run: dict[str, Any] = {"random_state": seed, "n_jobs": jobs, "checkpoint": checkpoint}
    run |= {"redo": _names(redo)}
    run |= {} if replications is None else {"replications": replications}
    if name in STUDIES:
        if methods:
            raise ValueError(f"{name} has its paper's methods; --methods goes with a design.")
        study = getattr(rr.studies, STUDIES[name])(**run, **factors)
    elif name in DESIGNS:
        extra = ["coverage"] if measure == "coverage" else None
        design = getattr(rr.designs, name)(**factors)
        study = rr.simulate(design, _names(methods) or _usual_methods(name), measures=extra, **run)
    else:
        raise ValueError(f"Unknown name {name!r}. The names: {', '.join([*STUDIES, *DESIGNS])}.")
    deliver(reports.of_study(name, study, measure), as_json, output or [])


def _usual_methods(design: str) -> Any:
    if design == "missing":
        return {"impute": rr.AdaptiveRegressor(missing="impute"), "drop": "adaptive", "ols": "ols"}
    if design == "functions":
        return [method(kernel="rbf") for method in (rr.SVR, rr.TSVR, rr.RHNTSVR)]
    return ["adaptive", "uncertainsvr" if design == "intervals" else "pfcrsvr", "ols"]
