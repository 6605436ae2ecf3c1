"""Kernel and twin models beside libsvm, PIQP, GridSearchCV and scikit-learn's approximations."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import piqp
from scipy.linalg import cho_factor, cho_solve
from sklearn import svm
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import robustreg as rr
from benchmarks.harness import cpu_seconds, peak_bytes, publish, verdict

RAW = {"kernel": "rbf", "standardize": False}
KINDS = {"low rank": 1, "full rank": 5, "full rank, p = 20": 20}


def sample(kind, n, seed=0):
    """Standardised X, y, their noise-free values, and a gamma that suits them."""
    rng, p = np.random.default_rng(seed), KINDS[kind]
    U = rng.uniform(size=(n, p))
    if p == 1:
        f = 3 * np.sinc(8 * U[:, 0] - 4)
    else:
        f = 2 * np.sin(np.pi * U[:, 0] * U[:, 1]) + 4 * (U[:, 2] - 0.5) ** 2 + 2 * U[:, 3] + U[:, 4]
    return (U - 0.5) * 12**0.5, f + 0.2 * rng.normal(size=n), f, 2.0 if p == 1 else 1 / p


def box_qp(P, c, low, high, **equality):
    solver = piqp.DenseSolver()
    solver.setup(np.asfortranarray(P), c, x_l=low, x_u=high, **equality)
    solver.solve()
    return solver.result.x


def piqp_twin(X, y, new, gamma, C, alpha, epsilon, delta=None):
    """The two duals, with the ridge part factorised once for both."""
    n = len(y)
    Z = np.c_[rbf_kernel(X, gamma=gamma), np.ones(n)]
    ridge = cho_solve(cho_factor(Z.T @ Z + alpha * np.eye(n + 1)), Z.T)
    H = Z @ ridge
    P, cap = (H, C) if delta is None else (H + np.eye(n) / C, C * delta)
    theta = 0
    for sign in (1, -1):
        u = sign * y - epsilon
        theta += sign * ridge @ (u + box_qp(P, H @ u - u, np.full(n, -cap), np.zeros(n))) / 2
    return rbf_kernel(new, X, gamma=gamma) @ theta[:-1] + theta[-1]


def piqp_ahsvr(X, y, new, gamma, C, epsilon, delta_above, delta_below):
    n = len(y)
    Z = np.c_[rbf_kernel(X, gamma=gamma), np.ones(n)]
    P = np.kron([[1, -1], [-1, 1]], Z @ Z.T) + np.eye(2 * n) / C
    caps = np.repeat([C * delta_above, C * delta_below], n)
    a = box_qp(P, epsilon - np.r_[y, -y], np.zeros(2 * n), caps)
    theta = Z.T @ (a[:n] - a[n:])
    return rbf_kernel(new, X, gamma=gamma) @ theta[:-1] + theta[-1]


def fit_predict(model, X, y, new):
    return model.fit(X, y).predict(new)


def rivals(gamma):
    """(label, our model, the peer's name, the peer as a function of X, y and new rows)."""
    for C, epsilon in [(1, 0.1), (100, 0.1), (1, 0.8)]:
        shared = {"gamma": gamma, "C": C, "epsilon": epsilon}
        peer = partial(fit_predict, svm.SVR(**shared, tol=1e-6))
        yield f"SVR, C = {C}, epsilon = {epsilon}", rr.SVR(**RAW, **shared), "libsvm", peer
    twin = {"gamma": gamma, "C": 10, "alpha": 1e-2, "epsilon": 0.1}
    yield "TSVR", rr.TSVR(**RAW, **twin), "PIQP", partial(piqp_twin, **twin)
    twin |= {"delta": 0.3}
    yield "RHNTSVR", rr.RHNTSVR(**RAW, **twin, reweight=False), "PIQP", partial(piqp_twin, **twin)
    huber = {"gamma": gamma, "C": 10, "epsilon": 0.1, "delta_above": 0.3, "delta_below": 0.3}
    yield "AHSVR", rr.AHSVR(**RAW, **huber), "PIQP", partial(piqp_ahsvr, **huber)
    peer = partial(fit_predict, KernelRidge(alpha=0.1, kernel="rbf", gamma=gamma))
    yield "LSSVR", rr.LSSVR(**RAW, gamma=gamma, C=10), "KernelRidge", peer


def single_fits(sizes=(200, 500, 2000)):
    rows = {}
    for kind, n in itertools.product(KINDS, sizes):
        X, y, _, gamma = sample(kind, n)
        for label, model, name, peer in rivals(gamma):
            if label == "AHSVR" and n > 500:  # the peer takes minutes
                continue
            ours = partial(fit_predict, model, X, y, X[:50])
            if name != "KernelRidge":  # which has no intercept, so it is another model
                assert np.abs(ours() - peer(X, y, X[:50])).max() < 2e-3, (label, kind, n)
            ratio = cpu_seconds(partial(peer, X, y, X[:50]), 0.2) / cpu_seconds(ours, 0.2)
            target = 1 if name == "libsvm" and kind != "low rank" else 2
            row = rows.setdefault((label, kind), {"model": label, "kernel": kind, "peer": name})
            row[f"n = {n}"], row["target"] = ratio, target
    table = pd.DataFrame(rows.values()).sort_values("peer", kind="stable")
    table["target"] = table.pop("target")
    table["verdict"] = (table.filter(like="n = ").min(axis=1) >= table["target"]).map(verdict)
    publish("kernel-single", table)


def paper_grid(kind):
    """The whole RHN-TSVR grid. The peer's time is scaled up from 60 random settings."""
    X, y, _, _ = sample(kind, 200)
    powers, steps = 10.0 ** np.arange(-5, 6), [0.1, 0.3, 0.5, 0.7, 0.9]
    grid = {"gamma": 2.0 ** np.arange(-5, 6), "C": powers, "alpha": powers}
    grid |= {"epsilon": steps, "delta": steps}
    ours = cpu_seconds(partial(rr.RHNTSVR(**RAW, **grid, reweight=False, cv=10).fit, X, y))
    rng, times = np.random.default_rng(0), []
    for _ in range(60):
        setting = {name: rng.choice(values) for name, values in grid.items()}
        times.append(cpu_seconds(partial(piqp_twin, X[20:], y[20:], X[:20], **setting), 0.02))
    return "RHN-TSVR grid", kind, 200, "PIQP", ours, np.mean(times) * 11**3 * 25 * 10, 200


def tuned_svr(kind, n):
    X, y, _, gamma = sample(kind, n)
    grid = {"C": [0.1, 1, 10, 100, 1000], "gamma": gamma * 4.0 ** np.arange(-2, 3)}
    ours = rr.SVR(**RAW, **grid, epsilon=0.1, cv=KFold(5))
    peer = GridSearchCV(svm.SVR(epsilon=0.1), grid, scoring="neg_mean_absolute_error", cv=KFold(5))
    times = [cpu_seconds(partial(model.fit, X, y)) for model in (ours, peer)]
    return "SVR, 5 C x 5 gamma", kind, n, "GridSearchCV", *times, 10


def tuning():
    kinds = list(KINDS)[:2]
    rows = [paper_grid(kind) for kind in kinds]
    rows += [tuned_svr(kind, n) for kind in kinds for n in (200, 500)]
    names = ["search", "kernel", "n", "peer", "ours (s)", "peer (s)", "target"]
    table = pd.DataFrame(rows, columns=names)
    table.insert(6, "ratio", table["peer (s)"] / table["ours (s)"])
    table["verdict"] = (table["ratio"] >= table["target"]).map(verdict)
    publish("kernel-tuning", table)


def many_rows(n=100_000):
    rows = []
    for kind in list(KINDS)[:2]:
        X, y, f, gamma = sample(kind, n)
        raw = RAW | {"gamma": gamma, "C": 1}
        for model, head in [
            (rr.SVR(**raw, epsilon=0.1), svm.LinearSVR(epsilon=0.1, random_state=0)),
            (rr.LSSVR(**raw), Ridge()),
            (rr.RHNTSVR(**raw, alpha=1e-2, delta=1.345), None),
        ]:
            row = {"model": type(model).__name__, "kernel": kind}
            row["peak (GB)"] = peak_bytes(partial(model.fit, X, y)) / 1e9
            row |= {"rank": model.rank_, "kernel error": model.kernel_error_}
            contenders = {"ours": model}
            if head is not None:
                features = Nystroem(gamma=gamma, n_components=model.rank_, random_state=0)
                contenders["Nystroem"] = make_pipeline(features, head)
            for name, each in contenders.items():
                row[f"{name} (s)"] = cpu_seconds(partial(each.fit, X, y))
                row[f"{name} RMSE"] = np.sqrt(np.mean((each.predict(X[:5000]) - f[:5000]) ** 2))
            rows.append(row | {"under 2 GB": verdict(row["peak (GB)"] < 2)})
    publish("kernel-large", pd.DataFrame(rows))


if __name__ == "__main__":
    single_fits()
    tuning()
    many_rows()
