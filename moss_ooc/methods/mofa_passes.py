"""The passes of the factor model over the prepared blocks, in which missing cells count for nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from moss_ooc.linalg import spike_slab
from moss_ooc.linalg.factor_model import Guess, Response, weight_priors
from moss_ooc.linalg.spike_slab import Totals, pair_index, second_moments
from moss_ooc.prepare.prepared import Prepared, Swept
from moss_ooc.prepare.rows import RowMap
from moss_ooc.prepare.strip import Strip

# Features with missing cells each have their own k x k moments.
_FEATURES_AT_ONCE = 512


@dataclass(frozen=True)
class Summary:
    """``weights`` (p, k), ``inclusion`` by block, ``parts`` (blocks, n, k), ``r2`` (blocks, k + 1) with the total."""

    weights: np.ndarray
    inclusion: list[np.ndarray]
    parts: np.ndarray
    r2: np.ndarray


@dataclass(frozen=True, eq=False)
class _Factors:
    """The factors as one block meets them. All that has a row for each sample is over the stored samples.

    ``moments`` is the packed E[z z'] of each sample, given if cells are missing, and ``total`` is its sum.
    ``design`` and ``residuals`` (F less the design's part) are given if there are covariates as well.
    """

    prior: np.ndarray
    total: np.ndarray
    moments: np.ndarray | None = None
    design: np.ndarray | None = None
    residuals: np.ndarray | None = None


class FactorPasses:
    """Z is 0 where a cell is missing, so its products are over the observed cells already. The rest is done here."""

    def __init__(self, z: Prepared) -> None:
        self._z = z
        self.present = np.stack([view.rows.rows >= 0 for view in z.views])
        self.counts = [(len(v.rows.stored) - v.stats.n_missing) * (v.stats.scale > 0) for v in z.views]
        self.sizes = np.array([np.count_nonzero(own) for own in self.counts])
        self._gappy = [bool(view.stats.n_missing[view.stats.scale > 0].any()) for view in z.views]
        self._operands = {
            "block": np.repeat(np.arange(len(z.views), dtype=np.int32), np.diff(z.edges)),
            "observed": np.column_stack([np.concatenate(self.counts), z.sums_of_squares()]),
        }
        if any(gappy and view.rows.basis.shape[1] for gappy, view in zip(self._gappy, z.views, strict=True)):
            self._refit_covariates()

    def start(self, k: int) -> np.ndarray:
        """The state of features that no factor explains."""
        count, squares = self._operands["observed"].T
        state = np.zeros((len(count), k + 1))
        state[:, k] = count / (squares + 2 * spike_slab.NOISE_PRIOR)
        return state

    def respond(self, guess: Guess, state: np.ndarray, carry: np.ndarray) -> Response:
        n, k = guess.mean.shape
        swept = self._sweep(partial(_respond, self._factors(guess), carry), guess, state, k + 1)
        images = sum(swept.samples["images"], np.zeros((n, k)))
        unseen = np.zeros((n, k * (k + 1) // 2)) if any(self._gappy) else None
        for view, gappy in zip(self._z.views, self._gappy, strict=True):
            if gappy and unseen is not None:
                unseen[view.rows.present] += swept.sums["unseen"].pop(0)[view.rows.stored]
                if view.rows.basis.shape[1]:
                    images += view.rows.to_samples(swept.sums["filled"].pop(0).T.copy()).T
        return Response(swept.features["state"], Totals(np.stack(swept.sums["sums"])), images, unseen)

    def summarise(self, guess: Guess, state: np.ndarray) -> Summary:
        """One more update of the weights, which are left in ``state``, with what only the result needs."""
        certain = Guess(guess.mean, np.zeros(guess.mean.shape), guess.alpha, guess.logit)
        visitor = partial(_summarise, self._factors(guess), self._factors(certain))
        swept = self._sweep(visitor, guess, state, 2 * guess.mean.shape[1])
        squares = self._z.block_sums(self._operands["observed"][:, 1])
        r2 = np.stack(swept.sums["explained"]) / np.maximum(squares, 1e-300)[:, None]
        weights = np.concatenate(swept.features["weights"], out=state[:, :-1])
        return Summary(weights, swept.features["inclusion"], np.stack(swept.samples["scores"]), r2.clip(0, 1))

    def _sweep(self, visitor: Callable[[Strip], None], guess: Guess, state: np.ndarray, emitted: int) -> Swept:
        k, stored = guess.mean.shape[1], max(view.rows.n_stored for view in self._z.views)
        return self._z.sweep(
            visitor,
            left={"factors": guess.mean},
            right=self._operands | {"state": state},
            sum_bytes=8 * stored * (k + any(self._gappy) * k * (k + 3) // 2),
            feature_bytes=8 * emitted,
        )

    def _factors(self, guess: Guess) -> list[_Factors]:
        k, blocks = guess.mean.shape[1], []
        each = second_moments(guess.mean, guess.variance) if any(self._gappy) else None
        for view, gappy, prior in zip(self._z.views, self._gappy, weight_priors(guess, self.sizes), strict=True):
            rows, mean = view.rows, guess.mean[view.rows.present]
            total = (mean.T @ mean + np.diag(guess.variance[rows.present].sum(axis=0)))[np.triu_indices(k)][None]
            moments = _on_stored(rows, each) if gappy and each is not None else None
            if gappy and rows.basis.shape[1]:
                blocks.append(_Factors(prior, total, moments, _design(rows), rows.to_stored(guess.mean).T.copy()))
            else:
                blocks.append(_Factors(prior, total, moments))
        return blocks

    def _refit_covariates(self) -> None:
        """Regress each feature on the covariates over its observed cells alone, in one pass.

        Z holds the residuals of features that were filled with their means. Filled with this regression's fitted
        values, their residuals are 0 at the missing cells, and the true ones elsewhere.
        """
        z = self._z
        effects = np.zeros((z.shape[1], 1 + max(view.rows.basis.shape[1] for view in z.views)))
        pairs = []
        for view, block in zip(z.views, z.blocks, strict=True):
            own = view.stats.effects * (view.stats.scale * view.weight)[:, None]
            effects[block, 1 : 1 + own.shape[1]] = own
            pairs.append(second_moments(_design(view.rows), 0) * view.rows.multiplicity[:, None])
        operands = self._operands | {"effects": effects}
        swept = z.sweep(partial(_refit, pairs), right=operands, feature_bytes=effects[0].nbytes)
        self._operands["effects"] = refitted = np.concatenate(swept.features["effects"])
        squares = self._operands["observed"][:, 1]
        squares[:] = np.maximum(squares - np.einsum("fq,fq->f", effects, refitted - effects), 0)


def _on_stored(rows: RowMap, values: np.ndarray) -> np.ndarray:
    return values if rows.is_identity else rows.scatter(values[rows.present].T).T.copy()


def _design(rows: RowMap) -> np.ndarray:
    """(stored, 1 + q): a constant and the covariates, orthonormal over the samples in use."""
    design = np.zeros((rows.n_stored, 1 + rows.basis.shape[1]))
    design[rows.stored, 0], design[rows.stored, 1:] = len(rows.stored) ** -0.5, rows.basis
    return design


def _gaps(strip: Strip) -> Iterator[tuple[slice, Any]]:
    """Parts of the strip, each with a sparse matrix (features, stored samples) that is 1 at its missing cells."""
    from scipy.sparse import csr_array

    tiles, n, count = strip.tiles, strip.rows.n_stored, strip.operand("observed")[:, 0]
    gappy = (count > 0) & (count < len(strip.rows.stored))
    for first in range(0, tiles.n_features, _FEATURES_AT_ONCE):
        last, found = min(first + _FEATURES_AT_ONCE, tiles.n_features), [np.zeros(0, np.intp)]
        for start in range(first, last, tiles.dense_height):
            part = slice(start, min(start + tiles.dense_height, last))
            if gappy[part].any():
                missing = tiles.missing(part)
                missing[~gappy[part]] = False
                found.append(np.flatnonzero(missing) + (start - first) * n)
        cells = np.concatenate(found)
        starts = np.searchsorted(cells, n * np.arange(last - first + 1))
        yield slice(first, last), csr_array((np.ones(len(cells)), cells % n, starts), shape=(last - first, n))


def _refit(pairs: list[np.ndarray], strip: Strip) -> None:
    own, effects = pairs[strip.operand("block")[0]], strip.operand("effects").copy()
    size = 1 + strip.rows.basis.shape[1]
    for part, gaps in _gaps(strip):
        # The ridge keeps a level of a covariate in which a feature was never seen from making this singular.
        gram = (1 + 1e-8) * np.eye(size) - (gaps @ own)[:, pair_index(size)]
        effects[part, :size] = np.linalg.solve(gram, effects[part, :size, None])[..., 0]
    strip.emit("effects", effects)


@dataclass(frozen=True, eq=False)
class _Update:
    """Some features' products with the factors and new posterior; their missing cells, and the fill of these."""

    products: np.ndarray
    posterior: spike_slab.Posterior
    gaps: Any
    fill: Any


def _updates(factors: _Factors, carry: np.ndarray, strip: Strip) -> Iterator[_Update]:
    products, state, observed = strip.rmatmul("factors"), strip.operand("state"), strip.operand("observed")
    for part, gaps in [(slice(None), None)] if factors.moments is None else _gaps(strip):
        own, fill = products[part], None
        if gaps is not None and factors.design is not None:
            effects = strip.operand("effects")[part, : factors.design.shape[1]]
            fill = gaps.copy()
            terms = zip(effects.T, factors.design.T, strict=True)
            fill.data = sum(np.repeat(effect, np.diff(gaps.indptr)) * term[gaps.indices] for effect, term in terms)
            own = own + fill @ factors.residuals
        start, precision = np.dot(state[part, :-1], carry), state[part, -1]
        posterior = spike_slab.update(own, _seen(factors, gaps), observed[part], start, precision, factors.prior)
        yield _Update(own, posterior, gaps, fill)


def _seen(factors: _Factors, gaps: Any) -> np.ndarray:
    """The factors' packed moments, summed over each feature's observed samples."""
    return factors.total if gaps is None else factors.total - gaps @ factors.moments


def _respond(blocks: list[_Factors], carry: np.ndarray, strip: Strip) -> None:
    weighted = []
    for update in _updates(blocks[strip.operand("block")[0]], carry, strip):
        posterior, precision = update.posterior, update.posterior.precision[:, None]
        weighted.append(posterior.mean * precision)
        strip.emit("state", np.hstack([posterior.mean, precision]))
        strip.add("sums", posterior.sums)
        if update.gaps is not None:
            strip.add("unseen", update.gaps.T @ (second_moments(posterior.mean, posterior.variance) * precision))
        if update.fill is not None:
            strip.add("filled", update.fill.T @ weighted[-1])
    strip.matmul("images", np.concatenate(weighted))


def _summarise(blocks: list[_Factors], certain: list[_Factors], strip: Strip) -> None:
    block = strip.operand("block")[0]
    k, weights = blocks[block].prior.shape[1], []
    diagonal = pair_index(k).diagonal()
    for update in _updates(blocks[block], np.eye(k), strip):
        mean = update.posterior.mean
        weights.append(mean)
        strip.emit("weights", mean)
        strip.emit("inclusion", update.posterior.inclusion.astype(np.float32, order="C"))
        agreement = 2 * np.einsum("fk,fk->k", mean, update.products)
        seen = _seen(certain[block], update.gaps)
        if update.gaps is None:
            fitted = np.dot(mean.T, mean)[np.triu_indices(k)] * seen[0]
        else:
            fitted = np.einsum("fq,fq->q", second_moments(mean, 0), seen)
        together = agreement.sum() - 2 * fitted.sum() + fitted[diagonal].sum()
        strip.add("explained", np.append(agreement - fitted[diagonal], together))
    strip.matmul("scores", np.concatenate(weights))
