"""The mathematics in plain NumPy, sharing no code with the product, and small data to try it on."""

import json

import numpy as np
import pandas as pd


def planted(n=60, sizes=(40, 70, 25), k=3, seed=0, strength=1.5, support=0.3, dtype=np.float64):
    """Blocks a, b, c... of unit noise plus k sparse factors of falling strength, as labelled DataFrames."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((n, k)) * strength * 0.7 ** np.arange(k)
    blocks = {}
    for name, p in zip("abcdefgh", sizes, strict=False):
        loadings = rng.choice([-1, 1], (k, p)) * (rng.random((k, p)) < support)
        values = (factors @ loadings + rng.standard_normal((n, p))).astype(dtype)
        blocks[name] = pd.DataFrame(values, [f"s{i}" for i in range(n)], [f"{name}{j}" for j in range(p)])
    return blocks


def prepared(blocks, covariates=None, scale=True, equalise=False):
    """Z: impute by the mean, take residuals, standardise, and give the blocks equal variance if asked."""
    parts = []
    for block in blocks.values():
        x = np.array(block, float)
        x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
        design = np.ones((len(x), 1))
        if covariates is not None:
            design = np.column_stack([design, pd.get_dummies(covariates).to_numpy(float)])
        x = x - x.mean(axis=0)
        x = x - design @ np.linalg.lstsq(design, x, rcond=None)[0]
        parts.append(x / x.std(axis=0, ddof=1) if scale else x)
    totals = np.array([np.square(part).sum() for part in parts])
    weights = np.sqrt(totals.mean() / totals) if equalise else np.ones(len(parts))
    return np.hstack([part * weight for part, weight in zip(parts, weights, strict=True)])


def threshold(y, keep, alpha=1.0, exact=True):
    if keep is None or keep >= len(y):
        return y
    level = np.sort(np.abs(y))[::-1][keep]
    out = np.sign(y) * np.maximum(np.abs(y) - alpha * level, 0) / (1 + (1 - alpha) * level)
    return np.where(np.abs(y) > level, out, 0) if exact and alpha > 0 else out


def sparse_svd(o, k, right=None, left=None, alpha=1.0, exact=True):
    """The sparse iteration run to its fixed point: unit U, d, unit V. A side's count may be a function of a column."""

    def step(x, keep):
        shrink = keep if callable(keep) else lambda y: threshold(y, keep, alpha, exact)
        q, r = np.linalg.qr(x)
        return np.column_stack([shrink(column) for column in (q * np.sign(r.diagonal())).T])

    u = np.linalg.svd(o, full_matrices=False)[0][:, :k]
    for _ in range(5000):
        v = step(o.T @ u, right)
        previous, u = u, step(o @ v, left)
        if np.abs(u - previous).max() < 1e-12:
            break
    u, v = u / np.linalg.norm(u, axis=0), v / np.linalg.norm(v, axis=0)
    return u, np.abs(np.diag(u.T @ o @ v)), v


def stacked(fit, blocks=None):
    return np.vstack([fit.loadings[name].values for name in blocks or fit.loadings])


def assert_same_columns(found, expected, tol):
    """Equal up to each column's sign, relative to the largest entry."""
    found, expected = np.asarray(found), np.asarray(expected)
    signs = np.sign((found * expected).sum(axis=0))
    np.testing.assert_allclose(found * signs, expected, rtol=0, atol=tol * np.abs(expected).max())


def reference_case(shared, folder, case):
    return json.loads((shared / "reference" / folder / f"{case}.json").read_text())


def reference_blocks(shared, folder, names, suffix=""):
    real = folder == "breast_tcga"
    pattern = "data/breast_tcga/train_{0}.csv" if real else "reference/synthetic/block_{0}{1}.csv"
    return {name: pd.read_csv(shared / pattern.format(name, suffix), index_col=0) for name in names}
