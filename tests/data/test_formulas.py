import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix

import robustreg as rr
from robustreg.data.frame import model_frame
from robustreg.data.sampling import Sampling


@pytest.mark.parametrize(
    "terms",
    [
        "x + a",
        "a * b * x",
        "a:b",
        "a:x + b:x",
        "a / x",
        "a / b",
        "x:z + a:b:x",
        "(x + a + b) ** 2 - a:b",
        "poly(x, 3) * b",
        "bs(x, df=5) + scale(z) + log(x)",
        "C(a, Sum) * x + C(b, Helmert)",
    ],
)
def test_design_has_full_rank_and_spans_what_formulaic_builds(frame, terms):
    ours = np.column_stack([np.ones(len(frame)), model_frame(f"y ~ {terms}", frame).data.X])
    theirs = model_matrix(terms, frame).to_numpy(float)
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs]))


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x^2 - z/2)", lambda d: d.x**2 - d.z / 2),
        ("I(-x^2)", lambda d: -(d.x**2)),
        ("np.sqrt(x)", lambda d: np.sqrt(d.x)),
        ("log(x, 2)", lambda d: np.log2(d.x)),
        ("I(x > 2 & !z < 0)", lambda d: (d.x > 2) & (d.z >= 0)),
        ("I(a %in% c('p', 'r'))", lambda d: d.a != "q"),
        ("I((b == 'v') * x)", lambda d: (d.b == "v") * d.x),
        ("ifelse(z > 0, x, 0)", lambda d: d.x * (d.z > 0)),
        ("I(x - mean(x))", lambda d: d.x - d.x.mean()),
        ("relevel(b, ref='v')", lambda d: d.b == "u"),
        ("C(b, Treatment('v'))", lambda d: d.b == "u"),
        ("factor(b, levels=c('v', 'u'))", lambda d: d.b == "u"),
    ],
)
def test_expressions(frame, term, expected):
    design = model_frame(f"y ~ {term}", frame)
    np.testing.assert_allclose(design.data.X[:, 0], expected(frame).astype(float))
    np.testing.assert_allclose(design.encode(frame.iloc[[7]]).data.X, design.data.X[[7]])


def test_new_rows_use_what_the_training_rows_taught(frame):
    design = model_frame("y ~ poly(x, 2) * a + scale(z) + ns(x, 3) + bs(z, df=4)", frame)
    np.testing.assert_allclose(design.encode(frame.iloc[3:5, ::-1]).data.X, design.data.X[3:5])
    assert np.isfinite(design.encode({"x": 9.0, "z": 5.0, "a": "p"}).data.X).all()


@pytest.mark.parametrize("response", ["scale(y)", "log(`y`)", "I(y / 2)", "y / 2"])
def test_dot_leaves_out_a_transformed_response(frame, response):
    assert list(model_frame(f"{response} ~ .", frame).coding.terms) == ["x", "z", "a", "b"]


def test_one_gap_under_scale_drops_one_row_and_labels_survive(frame):
    frame.index = [f"r{k // 2}" for k in range(80)]
    frame.iloc[5, 0] = np.nan
    design = model_frame("y ~ scale(x)", frame)
    assert (len(design.data.y), list(design.dropped)) == (79, ["r2"])
    assert list(design.index[3:6]) == ["r1", "r2", "r3"]
    assert design.data.X.std(ddof=1) == pytest.approx(1)
    assert len(model_frame("y ~ . - x", frame).data.y) == 80


@pytest.mark.parametrize(
    "name",
    ["Intercept", "1", "Air.Flow", "body mass", "größe", "a[T.q]", "log", "C", "class", "z:b", "2x"]
    + ["`", "it's", "__import__('os').abort()", "x + z", "<b>&", "T", "_0", "v1", "."],
)
def test_any_name_is_just_a_name(frame, name):
    expected = rr.fit("y ~ . + z:b", frame, "ols").params
    renamed = frame.rename(columns={"x": name})
    result = rr.fit("y ~ . + z:b", renamed, "ols")
    assert result.params.index.is_unique
    np.testing.assert_allclose(result.params, expected)
    np.testing.assert_allclose(result.predict(renamed), result.fitted)
    assert result.test(result.params.index[1] if name != "1" else "`1`").pvalue == pytest.approx(
        result.pvalues.iloc[1]
    )
    if "`" not in name:
        logged = model_frame(f"y ~ log(`{name}`)", renamed)
        np.testing.assert_allclose(logged.data.X[:, 0], np.log(frame.x))


def test_names_need_no_quotes_for_dots_spaces_or_accents(frame):
    frame.columns = ["Air.Flow", "body mass", "re\N{COMBINING ACUTE ACCENT}gion", "b", "net gain"]
    design = model_frame("net gain ~ log(Air.Flow) + body mass + région", frame)
    assert design.names[:2] == ["log(Air.Flow)", "body mass"]
    assert len(design.names) == 4


def test_integer_column_names():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 4)))
    assert model_frame("0 ~ .", data).names == ["1", "2", "3"]
    assert model_frame("0 ~ `1` + 3", data).names == ["1", "3"]
    with pytest.raises(ValueError, match="may mean the intercept"):
        model_frame("0 ~ 1 + 3", data)


def test_levels(frame):
    frame["a"] = pd.Categorical(frame.a, ["unused", "r", "q", "p"])
    frame["k"] = np.where(np.arange(80) == 0, np.nan, np.arange(80) % 3)
    frame["flag"] = (frame.z > 0).astype("boolean")
    frame["one"] = "same"
    design = model_frame("y ~ a + C(k) + flag + one", frame)
    assert design.names == ["a[T.q]", "a[T.p]", "C(k)[T.1]", "C(k)[T.2]", "flag[T.True]"]
    assert "'one'" in design.notes[-1]
    new = {"a": "p", "k": "2", "flag": True, "one": "same"}
    assert design.encode(new).data.X.tolist() == [[0, 1, 0, 1, 1]]
    with pytest.raises(ValueError, match="'a' has the level 'unused'"):
        design.encode(new | {"a": "unused"})


def test_wide_formulas():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 2001))).add_prefix("x")
    for terms in [". - x7", " + ".join(data.columns[1:]) + " - x7"]:
        X = model_frame(f"x0 ~ {terms}", data).data.X
        np.testing.assert_array_equal(X, data.drop(columns=["x0", "x7"]))
    with pytest.raises(ValueError, match="crosses more than"):
        model_frame("x0 ~ .^3", data)


def test_factor_that_would_exhaust_memory_is_refused():
    with pytest.raises(ValueError, match=r"'C\(k\)' widens the design"):
        model_frame("y ~ C(k)", {"y": np.ones(20_000), "k": np.arange(20_000)})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ 0", "neither an intercept nor a predictor"),
        ("~ x", "response ~ predictors"),
        ("y ~ x +", "do not fit together"),
        ("y ~ log(x", "not closed"),
        ("y ~ x | a * b", "absorbed factors are written as"),
        ("y ~ (x | a)", "no meaning"),
        ("y ~ y + x", "also a predictor"),
        ("a ~ x", "must be numeric"),
        ("y ~ log(a)", "not a number"),
        ("y ~ log(z)", r"log\(z\) is infinite or undefined in the rows labelled"),
        ("y ~ sqr(x)", "Did you mean 'sqrt'"),
        ("y ~ sqrt(x, z)", "takes 1 argument"),
        ("y ~ eval(a)", "no function 'eval'"),
        ("y ~ I(x[0])", "not a valid expression"),
        ("y ~ C(a, ref='s')", "'s' is not among the levels"),
        ("y ~ x * offset(z)", "a term of its own"),
        ("y ~ mean(x)", "one value for each row"),
    ],
)
def test_mistakes_are_named(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        model_frame(formula, frame)


def test_weights_and_groups(frame):
    frame["n"] = np.r_[0, np.nan, np.full(78, 2.0)]
    design = model_frame("y ~ .", frame, Sampling(frequencies="n", groups="a"))
    assert (design.names, list(design.dropped)) == (["x", "z", "b[T.v]"], [1])
    assert (len(design.data.y), design.data.groups.max()) == (78, 2)
    counts = frame.x.round()
    np.testing.assert_array_equal(
        model_frame("y ~ z", frame, Sampling(frequencies=counts[::-1])).data.frequencies, counts
    )
    with pytest.raises(ValueError, match="3,.*80 rows"):
        model_frame("y ~ x", frame, Sampling(weights=[1, 2, 3]))
    with pytest.raises(ValueError, match="negative"):
        model_frame("y ~ x", frame, Sampling(weights="z"))


def test_data_and_result_are_independent(frame):
    before = frame.copy()
    result = rr.fit("y ~ x + z:a", frame, "ols")
    pd.testing.assert_frame_equal(frame, before)
    frame.loc[:, ["x", "y", "z"]] = 0.0
    expected = rr.fit("y ~ x + z:a", before.iloc[1:], "ols").params
    pd.testing.assert_series_equal(result.refit(drop=[0]).params, expected)
