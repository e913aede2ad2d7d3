"""Orthonormal bases for a few long vectors."""

from __future__ import annotations

import numpy as np


def orthonormal(x: np.ndarray) -> np.ndarray:
    """The Q of a QR factorisation with a positive diagonal. Orthonormal even where x lacks rank."""
    gram = x.T @ x
    lengths = np.sqrt(gram.diagonal())
    if lengths.all() and np.linalg.eigvalsh(gram / np.outer(lengths, lengths))[0] > 1e-3:
        return mixed(x.T, np.linalg.inv(np.linalg.cholesky(gram)).T)
    q, r = np.linalg.qr(x)
    return q * np.where(r.diagonal() < 0, -1, 1)


def mixed(rows: np.ndarray, mixes: np.ndarray) -> np.ndarray:
    """``rows.T @ mixes`` with each long column in one piece of memory, which is how the passes take them."""
    return np.dot(mixes.T, rows).T


def whitening(gram: np.ndarray) -> np.ndarray:
    """The inverse Cholesky factors that orthonormalise, in their order, vectors with these Gram matrices."""
    lengths = np.sqrt(np.maximum(np.einsum("...kk->...k", gram), np.finfo(float).tiny))
    scaled = gram / lengths[..., None] / lengths[..., None, :]
    lowest = np.linalg.eigvalsh(scaled)[..., :1, None]
    # Components that have merged would make the factor singular.
    scaled += np.eye(gram.shape[-1]) * np.maximum(1e-13 - 2 * lowest, 0)
    return np.linalg.inv(np.linalg.cholesky(scaled)) / lengths[..., None, :]


def ordered_whitener(scores: np.ndarray) -> np.ndarray:
    """Upper triangular W (k, k) that makes ``scores @ W`` orthonormal, with zeros for a score that adds nothing."""
    triangle, k = np.asarray(np.linalg.qr(scores, mode="r")), scores.shape[1]
    lengths, whitener = np.linalg.norm(triangle, axis=0), np.zeros((k, k))
    kept = np.flatnonzero(lengths)
    while len(kept):
        own = np.asarray(np.linalg.qr(triangle[:, kept], mode="r"))
        adds = np.abs(own.diagonal()) > 1e-6 * lengths[kept]
        if adds.all():
            whitener[np.ix_(kept, kept)] = np.triu(np.linalg.inv(own)) * np.sign(own.diagonal())
            break
        kept = np.delete(kept, np.argmin(adds))
    return whitener


def unit_rows(t: np.ndarray) -> np.ndarray:
    """Rows at length 1; those of zeros stay as they are."""
    return t / np.maximum(np.sqrt(np.einsum("...n,...n->...", t, t)), np.finfo(float).tiny)[..., None]


def unit_columns(x: np.ndarray) -> np.ndarray:
    return unit_rows(x.T).T
