"""Tables with one line for each value: a sample, a feature and a number."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from moss_ooc import settings
from moss_ooc.blocks.block import TEXT
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.text import vocabulary
from moss_ooc.blocks.text.columns import IGNORED, LABEL, VALUE, Columns, flag_columns, value_style
from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.id_column import are_words, edge_keys
from moss_ooc.blocks.text.layout import Layout
from moss_ooc.blocks.text.matching import KnownSamples
from moss_ooc.blocks.text.reporting import Notes, TableError, shown
from moss_ooc.blocks.text.rows import Rows
from moss_ooc.blocks.text.spool import Spool
from moss_ooc.messages import counted, examples

# A band of the matrix, its predecessor and the record of cells seen take about half of the free memory.
_BYTES_PER_CELL = 32
_SAMPLE_NAMES = vocabulary.SAMPLE_IDS | vocabulary.PERSON_IDS
_FEATURE_NAMES = vocabulary.FEATURE_IDS | {"probe", "probeid", "assay"}


def looks_long(layout: Layout) -> bool:
    """Whether the rows repeat their IDs beside a second column of labels, or the header says so."""
    keys = edge_keys(layout)
    cells = {at: layout.head[:, at].tolist() for at in keys}
    samples, features = ([at for at in keys if keys[at] in names] for names in (_SAMPLE_NAMES, _FEATURE_NAMES))
    if samples and features and are_words(cells[features[0]]):
        return layout.width == 3 or len(set(cells[samples[0]])) < len(layout.head)
    shape = [are_words(cells[at]) for at in keys] if layout.width == 3 else []
    return shape == [True, True, False] and 2 * len(set(cells[0])) <= len(layout.head)


def long_columns(layout: Layout, options: TextFormat, known: KnownSamples, notes: Notes) -> Columns:
    keys = edge_keys(layout)
    flags = flag_columns(layout, options)
    cells = {at: layout.head[:, at].tolist() for at in keys}
    words = [at for at in keys if are_words(cells[at])]
    guesses = {
        "sample_column": [at for at in keys if keys[at] in _SAMPLE_NAMES]
        or [at for at in words if known.count(cells[at])],
        "feature_column": [at for at in keys if keys[at] in _FEATURE_NAMES] or words,
        "value_column": [at for at in keys if keys[at] == "value"]
        or [at for at in keys if at not in words and keys[at]],
    }
    chosen = {name: layout.position(given, name) for name in guesses if (given := getattr(options, name))}
    if len(set(chosen.values())) < len(chosen):
        raise TableError("sample_column, feature_column and value_column have to name three different columns.")
    taken = [*flags, *(layout.position(name, "drop_columns") for name in options.drop_columns)]
    for name in [name for name in guesses if name not in chosen]:
        free = [at for at in guesses[name] if at not in taken and at not in chosen.values()]
        if len(free) != 1:
            raise TableError(
                "this is a long table, with one line for each value. Give sample_column, feature_column and "
                f"value_column, from {examples(layout.names[: layout.width], 10)}."
            )
        chosen[name] = free[0]
    sample, feature, value = (chosen[name] for name in guesses)
    notes.add(
        f"Read as a long table: samples in {layout.describe(sample)}, features in {layout.describe(feature)}, "
        f"values in {layout.describe(value)}."
    )
    roles = np.full(len(layout.names), IGNORED, np.uint8)
    roles[[sample, feature, *flags]] = LABEL
    roles[value] = VALUE
    style = value_style(layout, roles, options, bool(options.zero_is_missing))
    return Columns(roles, style, (sample, feature), flags, None, "long")


def pivot(stream: Iterator[Rows], dtype: str, purpose: str, notes: Notes) -> tuple[Source, np.ndarray, np.ndarray]:
    """The matrix, its sample IDs and its feature IDs, in order of first appearance. Absent pairs are missing."""
    positions: tuple[dict[str, int], dict[str, int]] = ({}, {})
    entries = Spool(3, "float64", purpose)
    for rows in stream:
        entries.append(np.column_stack([*map(_encode, rows.ids, positions), rows.values[:, 0]]))
    if not entries.n_rows:
        raise TableError("the table has no data rows.")
    samples, features = (np.array(list(labels), TEXT) for labels in positions)
    if "" in positions[1]:
        raise TableError("some lines have no feature ID. Give each an ID, or remove them.")

    matrix, triples = Spool(len(samples), dtype, purpose), entries.source(samples_in_rows=False)
    matrix.reserve(len(features))
    room = settings.free_memory()
    band_rows, step = max(1, room // (_BYTES_PER_CELL * len(samples))), min(2**20, room // 400)
    for first in range(0, len(features), band_rows):
        band = np.full((min(band_rows, len(features) - first), len(samples)), np.nan, dtype)
        seen = np.zeros(band.size, bool)
        for start in range(0, entries.n_rows, step):
            part = triples.read(slice(start, min(start + step, entries.n_rows)), slice(0, 3))
            part = part[(part[:, 1] >= first) & (part[:, 1] < first + len(band))]
            cells = (part[:, 1].astype(np.intp) - first) * len(samples) + part[:, 0].astype(np.intp)
            ordered = np.sort(cells)
            if len(twice := np.concatenate([cells[seen[cells]], ordered[1:][ordered[1:] == ordered[:-1]]])):
                feature, sample = divmod(int(twice[0]), len(samples))
                raise TableError(
                    f"sample {shown(samples[sample])} has feature {shown(features[first + feature])} more than "
                    "once. Keep one value for each pair, or give replicates IDs of their own."
                )
            seen[cells] = True
            band.reshape(-1)[cells] = part[:, 2]
        matrix.append(band)
    if absent := len(samples) * len(features) - entries.n_rows:
        notes.add(f"Read as missing: {counted(absent, 'pair')} of sample and feature without a line.")
    return matrix.source(samples_in_rows=False), samples, features


def _encode(labels: list[str], positions: dict[str, int]) -> np.ndarray:
    codes, distinct = pd.factorize(np.array(labels, object))
    return np.array([positions.setdefault(label, len(positions)) for label in distinct], float)[codes]
