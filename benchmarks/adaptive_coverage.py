"""Coverage and width of the default fit's 95% intervals, beside lmrob's."""

import numpy as np
import pandas as pd

import r_bridge
import robustreg as rr
from benchmarks.adaptive_grid import FRESH, draws, geometric_mean, lmrob, wide_draws
from benchmarks.harness import publish, verdict
from robustreg.simulation.designs.noise import ERRORS

SEED, NEW_ROWS = 2028, 20
# Draws in a cell. Clean cells are a quarter as many, so ours get more, for equally precise rows.
DRAWS, CLEAN_DRAWS = 10, 40
COVERED = ["slopes", "largest slope", "intercept", "mean", "new response"]


def frame(X, **columns):
    return pd.DataFrame(X).add_prefix("x").assign(**columns)


def inside(limits, values):
    limits = np.asarray(limits)
    return (limits[:, -2] <= values) & (values <= limits[:, -1])


def width(limits):
    return np.diff(np.asarray(limits)[:, -2:]).mean()


def score(draw, responses, coefficients, means, predictions):
    """The shares covered and the mean widths, from limits in the last two columns."""
    hits = inside(coefficients, np.r_[draw.intercept, draw.coef]).astype(float)
    shares = [hits[1:].mean(), hits[1 + np.abs(draw.coef).argmax()], hits[0]]
    shares += [inside(means, draw.y_test).mean(), inside(predictions, responses).mean()]
    widths = {"coefficients": coefficients, "means": means, "new responses": predictions}
    return dict(zip(COVERED, shares, strict=True)) | {k: width(v) for k, v in widths.items()}


def new_responses(labels, draw, rng):
    return draw.y_test + ERRORS[labels["errors"]](rng, draw.X_test)


def score_result(result, draw, responses):
    limits = (result.predict(frame(draw.X_test), kind) for kind in ("confidence", "prediction"))
    return score(draw, responses, result.conf_int(), *limits)


def score_lmrob(draw, responses):
    """Nothing if lmrob gives no intervals, as when it does not converge."""
    try:
        fit = lmrob(draw.X, draw.y, X_new=draw.X_test)
    except r_bridge.RError:
        return {}
    if not np.isfinite(fit.lower).all():
        return {}
    return score(draw, responses, np.c_[fit.lower, fit.upper], fit.confidence, fit.prediction)


def groups(labels):
    """The rows of the table that a draw counts in."""
    state = "clean" if labels["outliers"] == "none" else "outliers"
    return [f"{labels['slopes']} slopes, {state}", f"{labels['errors']} errors", "all"]


def against_lmrob():
    ours, theirs, index = [], [], []
    for k, (labels, draw, rng) in enumerate(draws(FRESH, CLEAN_DRAWS, SEED, n_test=NEW_ROWS)):
        shared = k % CLEAN_DRAWS < DRAWS
        if not shared and labels["outliers"] != "none":
            continue
        responses = new_responses(labels, draw, rng)
        own = score_result(rr.fit("y ~ .", frame(draw.X, y=draw.y)), draw, responses)
        peer = score_lmrob(draw, responses) if shared else {}
        for group in groups(labels)[: None if shared else 1]:
            ours.append(own), theirs.append(peer), index.append(group)
    ours, theirs = (pd.DataFrame(rows, pd.Index(index, name="cells")) for rows in (ours, theirs))
    order = sorted(set(index), key=lambda name: (name == "all", "errors" in name, name))
    covered = ours[COVERED].groupby("cells").mean().loc[order]
    covered["verdict"] = [verdict(least >= 0.92) for least in covered.min(axis=1)]
    ratios = (ours / theirs).drop(columns=COVERED).dropna()
    widths = ratios.groupby("cells").agg(geometric_mean).loc[order]
    peer = theirs[COVERED].groupby("cells").mean().loc[order]
    return covered.reset_index(), widths.reset_index(), peer.reset_index()


def wide():
    """With p > n only new responses have intervals."""
    rows = []
    for labels, draw, rng in wide_draws(2, SEED, NEW_ROWS):
        limits = rr.fit("y ~ .", frame(draw.X, y=draw.y)).predict(frame(draw.X_test), "prediction")
        covered = inside(limits, new_responses(labels, draw, rng)).mean()
        rows += [{"cells": group, "new response": covered} for group in groups(labels)]
    table = pd.DataFrame(rows).groupby("cells").mean().reset_index()
    return table.assign(verdict=[verdict(share >= 0.92) for share in table["new response"]])


if __name__ == "__main__":
    for name, table in zip(("coverage", "widths", "coverage-lmrob"), against_lmrob(), strict=True):
        publish(f"adaptive-{name}", table)
    publish("adaptive-coverage-wide", wide())
