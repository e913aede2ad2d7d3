"""From a description of the data to its operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from moss_ooc.blocks.block import Block
from moss_ooc.blocks.source import Source
from moss_ooc.engine import kernels
from moss_ooc.engine.job import current_job
from moss_ooc.engine.tiling import Tiling
from moss_ooc.messages import counted, examples
from moss_ooc.prepare import covariates
from moss_ooc.prepare.omics import Omics
from moss_ooc.prepare.prepared import Prepared
from moss_ooc.prepare.rows import RowMap
from moss_ooc.prepare.statistics import Rules
from moss_ooc.prepare.view import View

# Foreign pieces that span more features than this make strips that are too large to hold or to share out.
_TALLEST_STRIP = 256
_LARGEST_STRIP_BYTES = 2**26


def prepare(data: Omics, source_of: Callable[[Block, str], Source] | None = None) -> tuple[Prepared, list[str]]:
    """Z for these data, and notes on the covariates. "mfa" weights need a decomposition, and are left to the caller.

    ``source_of`` stands in for `readable`.
    """
    views: list[View] = []
    notes, learned = [], {}
    for name, block in data.blocks.items():
        rows, table = data.rows(name), data.covariates(name)
        present = rows >= 0
        if present.sum() < 2:
            raise ValueError(
                f"Block {name!r} has {counted(int(present.sum()), 'sample')} to fit on, and at least 2 are needed. "
                "Check the sample IDs and the orientation."
            )
        adjustment, basis = None, np.zeros((present.sum(), 0))
        if table is not None:
            table = table[present]
            key = table.index.to_numpy().tobytes()
            if key not in learned:
                adjustment, redundant = covariates.learn(table)
                learned[key] = adjustment, adjustment.basis(table)
                if redundant:
                    notes.append(
                        f"Constant or collinear covariate terms were left out, from {examples(redundant, 10)}."
                    )
            adjustment, basis = learned[key]
        weight = data.block_weights[name] if isinstance(data.block_weights, Mapping) else 1.0
        rules = Rules(data.scale[name], data.max_missing)
        # Blocks that share a row map share the operands that it makes.
        row_map = RowMap(rows, block.shape[0], basis)
        row_map = next((view.rows for view in views if view.rows.equals(row_map)), row_map)
        views.append(View(name, block, (source_of or readable)(block, name), row_map, rules, adjustment, weight=weight))
    equalise = data.block_weights == "variance" and len(views) > 1
    return Prepared(views, data.sample_ids, equalise=equalise), list(dict.fromkeys(notes))


def readable(block: Block, name: str | None = None) -> Source:
    """The block's source, or the job's scratch copy of it if its layout does not suit repeated passes."""
    job, source = current_job(), block.source
    with job.staging:
        if source not in job.staged and needs_copy(source):
            from moss_ooc.prepare.ingest import stage

            job.staged[source] = stage(block).source
        source = job.staged.get(source, source)
        kernels.load(source)
        job.admit(source, name)
        return source


def needs_copy(source: Source) -> bool:
    tiling = Tiling.of(source)
    awkward = np.diff(tiling.features).max() > _TALLEST_STRIP and tiling.strip_bytes > _LARGEST_STRIP_BYTES
    return bool(source.needs_staging or awkward)
